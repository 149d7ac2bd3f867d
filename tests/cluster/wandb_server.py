"""Enough of W&B's server for a run to start, resume and stream: `wandb_server.py FOLDER PORT`.

Each run's history is kept in `FOLDER/ID.json`. A chunk's offset says which lines it replaces.
"""

import gzip
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def client_settings(port, home):
    """The variables that point W&B here, and keep it from the user's own account and caches."""
    folders = {f"WANDB_{kind}_DIR": home for kind in ("CONFIG", "CACHE", "DATA")}
    return folders | {"WANDB_BASE_URL": f"http://127.0.0.1:{port}", "WANDB_API_KEY": "0" * 40}


def histories(folder):
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
        if self.path == "/graphql":
            reply = {"data": self.answer(request["query"], request.get("variables") or {})}
        else:
            reply = {}
            if chunk := request.get("files", {}).get("wandb-history.jsonl"):
                run, lines = self.path.split("/")[-2], [*map(json.loads, chunk["content"])]
                rows = histories(self.server.folder)[run]
                rows[chunk["offset"] : chunk["offset"] + len(lines)] = lines
                self.store(run, rows)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def answer(self, query, variables):
        run = variables.get("name")
        rows = histories(self.server.folder).get(run)
        if "upsertBucket" in query:
            if run and rows is None:
                self.store(run, [])
            project = {"name": "tests", "entity": {"name": "team"}}
            return {"upsertBucket": {"bucket": {"id": "stored", "name": run, "project": project}}}
        if "RunResumeStatus" in query:
            return {"model": {"bucket": None if rows is None else resume_status(rows)}}
        if "createRunFiles" in query:
            return {"createRunFiles": {"runID": "stored", "uploadHeaders": [], "files": []}}
        return {"viewer": {"id": "user", "entity": "team", "flags": '{"code_saving_enabled":true}'}}

    def store(self, run, rows):
        (partial := self.server.folder / "partial").write_text(json.dumps(rows))
        partial.replace(self.server.folder / f"{run}.json")

    def log_message(self, *_):
        pass


def resume_status(rows):
    return {
        "summaryMetrics": json.dumps({key: value for row in rows for key, value in row.items()}),
        "historyLineCount": len(rows),
        "historyTail": json.dumps([json.dumps(row) for row in rows[-1:]]),
        "eventsLineCount": 0,
        "eventsTail": "[]",
        "logLineCount": 0,
        "config": "{}",
        "wandbConfig": '{"t": 1}',
    }


def make_server(folder, port=0):
    folder.mkdir()
    server = HTTPServer(("127.0.0.1", port), Handler)
    server.folder = folder
    return server


if __name__ == "__main__":
    make_server(Path(sys.argv[1]), int(sys.argv[2])).serve_forever()
