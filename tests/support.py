"""Helpers that several test modules share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from dataset_curation.curate import curate_pairs
from thermalgen.demo.scenes import write_scenes
from thermalgen.tasks.catalogue import run_task

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def environment(**extra):
    return (
        os.environ
        | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        | {name: str(value) for name, value in extra.items()}
    )


def command(*words, check=True, timeout=300, cwd=None, **env):
    words = [str(word) for word in words]
    done = subprocess.run(
        words, capture_output=True, text=True, env=environment(**env), timeout=timeout, cwd=cwd
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def add_scenes(data, style, count, split, seed=0):
    raw = data.parent / f"{data.name}-raw" / style / f"{split}-{seed}"
    write_scenes(raw, style, count, seed)
    curate_pairs(raw / "rgb", raw / "thermal", style, data, split, map)
    return raw


def train(task, data, out, *overrides):
    return run_task(task, ["tiny", f"data={data}", f"out={out}", *overrides])


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def checkpoints(run):
    return sorted((run / "checkpoints").glob("step-*"))


def last_checkpoint(run):
    """Every tensor of the newest checkpoint, by `part/name`."""
    files = checkpoints(run)[-1].glob("*.safetensors")
    return {f"{f.stem}/{name}": t for f in files for name, t in load_file(f).items()}


def assert_same_run(run, reference, atol=0.0):
    assert checkpoints(run)[-1].name == checkpoints(reference)[-1].name
    rtol = 1e-3 if atol else 0
    torch.testing.assert_close(
        last_checkpoint(run), last_checkpoint(reference), atol=atol, rtol=rtol
    )


def snapshot(folder):
    """Each file's bytes and time, to show that nothing was written."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
