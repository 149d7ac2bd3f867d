"""W&B, read back from its offline files or a local server. Nothing here leaves the machine."""

import json
import socket
import struct
import threading
from functools import partial

import psutil
import pytest
import wandb
from PIL import Image
from ruamel.yaml import YAML
from wandb.proto.wandb_internal_pb2 import Record

from tests.cluster import wandb_server
from tests.cluster.launching import training
from tests.support import ROOT, command, metrics, train
from thermalgen.training.recipe import WandbSettings
from thermalgen.training.run_folder import RunRecord
from thermalgen.training.tracking import Tracker

BLOCK, HEADER = 32768, 7


def records(path):
    """A `.wandb` file is a LevelDB log: blocks of chunks, each a whole record or part of one."""
    content, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(content):
        if (left := BLOCK - at % BLOCK) < HEADER:
            at += left
            continue
        size, kind = struct.unpack_from("<4xHB", content, at)
        pending += content[at + HEADER :][:size]
        at += HEADER + size
        if kind in (1, 4):  # A whole record, or its last part.
            yield Record.FromString(pending)
            pending = b""


def fields(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logged(run):
    every = [r for path in sorted(run.glob("wandb/offline-run-*/*.wandb")) for r in records(path)]
    starts = [record.run for record in every if record.HasField("run")]
    return starts, [fields(record.history.item) for record in every if record.HasField("history")]


@pytest.fixture
def server(tmp_path, monkeypatch):
    with wandb_server.make_server(tmp_path / "server") as local:
        threading.Thread(target=local.serve_forever, daemon=True).start()
        for name, value in wandb_server.client_settings(local.server_port, tmp_path).items():
            monkeypatch.setenv(name, str(value))
        yield local.folder
        wandb.teardown()
        local.shutdown()


@pytest.mark.slow
def test_one_run_across_ranks_and_restarts_holds_every_value(data, tmp_path):
    options = ["wandb.project=tests", "wandb.offline=true"]
    command(*training("ddp", "sit", data, tmp_path, "steps=2", *options))
    command(*training(None, "sit", data, tmp_path, "steps=4", *options))
    starts, history = logged(tmp_path)
    assert len(starts) == 2 and starts[0].run_id == starts[1].run_id
    assert fields(starts[0].config.update)["optimizer"]["lr"] == 2e-3
    for theirs, ours in zip(history, metrics(tmp_path), strict=True):
        assert {name: theirs[name] for name in ours} == ours
    assert {"loss", "lr", "grad_norm", "images_per_second"} < history[0].keys()
    assert {"val/day/psnr", "val/night/ssim", "samples.path"} < history[-1].keys()
    assert len(list(tmp_path.glob("wandb/offline-run-*/files/media/images/*.png"))) == 2


@pytest.mark.slow
def test_a_silent_server_does_not_stop_training(data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = command(
            *training(None, "sit", data, tmp_path / "run", "steps=2", "wandb.project=tests"),
            WANDB_BASE_URL=f"http://127.0.0.1:{silent.getsockname()[1]}",
            WANDB_API_KEY="0" * 40,
            WANDB_INIT_TIMEOUT=3,
            HOME=tmp_path,
        )
    assert "logged offline" in done.stderr
    assert [row["step"] for row in logged(tmp_path / "run")[1]] == [1, 2, 2]


@pytest.mark.parametrize("offline", [False, True])
def test_each_row_arrives_once_after_a_signal_and_a_kill(offline, server, tmp_path, capsys):
    run, record = tmp_path / "run", RunRecord(id="one", task="sit", recipe={}, inputs={})
    start = partial(Tracker, run, record, WandbSettings(project="tests", offline=offline))
    others = set(psutil.Process().children())
    tracker = start(0)
    tracker.log(1, {"loss": 0.1})
    tracker.close(failed=False)

    # A scheduler signals every process of the job, and W&B's does not outlive that.
    tracker = start(1)
    (service,) = set(psutil.Process().children()) - others
    service.terminate()
    service.wait()
    tracker.log(2, {"loss": 0.2})
    tracker.log(2, {"val/psnr": 20.0}, Image.new("L", (4, 4)))
    assert "It gets the rest" in capsys.readouterr().err

    # Twice from the checkpoint of step 2, as when a job is killed before it can save.
    for last in (3, 4):
        tracker = start(2)
        for step in range(3, last + 1):
            tracker.log(step, {"loss": step / 10})
        tracker.close(failed=False)

    history = logged(run)[1] if offline else wandb_server.histories(server)["one"]
    assert [row["step"] for row in history] == [1, 2, 2, 3, 4]
    assert [row.get("loss") for row in history] == [0.1, 0.2, None, 0.3, 0.4]
    assert len(list(run.glob("wandb/*run-*/files/media/images/*.png"))) == 1
    assert not list(run.glob("wandb/*/files/requirements.txt"))


def test_wandb_is_off_without_a_project(data, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "named-elsewhere")
    monkeypatch.setenv("WANDB_MODE", "offline")
    train("sit", data, tmp_path, "steps=1")
    assert not (tmp_path / "wandb").exists()


@pytest.mark.slow
def test_the_sweeps_command_runs_a_trial(data, tmp_path):
    sweep = YAML(typ="safe").load(ROOT / "configs/sweep.yaml")
    *words, placeholder = sweep["command"]
    assert placeholder == "${args_no_hyphens}"
    (tmp_path / "launchers").symlink_to(ROOT / "launchers")
    agent = {"WANDB_RUN_ID": "trial1", "WANDB_PROJECT": "tests", "WANDB_MODE": "offline"}
    trial = [
        f"{key}={spec.get('min') or spec['values'][-1]}"
        for key, spec in sweep["parameters"].items()
    ]
    command(*words, *trial, cwd=tmp_path, RECIPE="tiny", DATA=data, VAE="pixels", **agent)
    (start,), history = logged(tmp_path / "runs/sweep/trial1")
    assert start.run_id == "trial1" and sweep["metric"]["name"] in history[-1]
