"""Command lines that start real ranks, and waiting on what they do."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from tests.support import ROOT, environment

PROBE = ROOT / "tests/cluster/probe.py"
# One thread and one micro-batch size everywhere, so that only the order of sums can differ.
EXACT = ["tuning.precision=float32", "tuning.threads=1", "tuning.micro_batch_size=2"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch(backend, *script):
    """`backend` is a file in configs/accelerate, run on two ranks, or None for plain Python."""
    if backend is None:
        return [sys.executable, *script]
    config = ROOT / "configs/accelerate" / f"{backend}.yaml"
    ranks = [
        "--num_processes",
        2,
        "--main_process_ip",
        "127.0.0.1",
        "--main_process_port",
        free_port(),
    ]
    return ["accelerate", "launch", "--config_file", config, *ranks, *script]


def training(backend, task, data, out, *options):
    script = PROBE if task == "probe" else ROOT / f"launchers/train_{task}.py"
    return launch(backend, script, "tiny", f"data={data}", f"out={out}", *EXACT, *options)


@contextmanager
def background(words, log, **env):
    with log.open("a") as file:
        process = subprocess.Popen(
            [str(word) for word in words],
            stdout=file,
            stderr=file,
            env=environment(**env),
            start_new_session=True,
        )
    try:
        yield process
    finally:
        kill_tree(process)


def kill_tree(process):
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        for each in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def wait_for(condition, seconds=180, pause=0.05, why=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out\n{why()}"
        time.sleep(pause)
    return result


def steps_logged(run):
    path = run / "metrics.jsonl"
    return path.read_text().count('"loss"') if path.exists() else 0
