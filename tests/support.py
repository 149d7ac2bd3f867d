"""Helpers that several test modules share."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from dataset_curation.addition import Target
from dataset_curation.curate import curate_pairs
from dataset_curation.faces.curate import curate_faces
from dataset_curation.tables import write_rows
from tfake.demo.files import write_faces, write_textures
from tfake.demo.portraits import draw_portrait
from tfake.demo.rooms import RoomResponse
from tfake.tasks.catalogue import run_task as run_face_task
from thermalgen.demo.scenes import write_scenes
from thermalgen.tasks.catalogue import run_task

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
# float32 whatever the CPU, so that tolerances mean the same everywhere.
FLOAT32 = "tuning.precision=float32"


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


def in_process(main, monkeypatch, capsys):
    """Runs a command in this process, giving its exit status, stdout and stderr."""

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["command", *map(str, words)])
        capsys.readouterr()
        try:
            main()
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


def add_scenes(data, style, count, split, seed=0):
    raw = data.parent / f"{data.name}-raw" / style / f"{split}-{seed}"
    write_scenes(raw, style, count, seed)
    curate_pairs(raw / "rgb", raw / "thermal", style, data, split, map)
    return raw


def train(task, data, out, *overrides):
    return run_task(task, ["tiny", f"data={data}", f"out={out}", *overrides])


def add_faces(data, sizes):
    raw = data.parent / f"{data.name}-raw"
    write_faces(raw / "rgb", None, range(sum(sizes)))
    write_textures(raw / "textures", 16)
    curate_faces("facesynthetics", raw / "rgb", Target(data, "portraits"), map, sizes=sizes)
    curate_faces("textures", raw / "textures", Target(data, "textures"), map, sizes=(10, 2, 4))
    return raw


def write_charlotte(folder, count):
    """Simulated frames in CHARLOTTE's layout: frontal and profile by turns, and of two sizes."""
    response, rows = RoomResponse.of_table_5(), []
    (folder / "S1").mkdir(parents=True)
    for number in range(count):
        random = np.random.default_rng(number)
        portrait = draw_portrait(number, random, size=224 if number % 4 < 2 else 96)
        kelvin = portrait.celsius(response.mean, 22.5, random) + 273.15
        Image.fromarray((100 * kelvin).astype(np.uint16)).save(folder / f"S1/R11{number}.tiff")
        ibug = portrait.points[:68]
        points = ibug[25:] if number % 2 else np.r_[ibug, 2 * ibug[19:24] - ibug[27]]
        cells = [*points.flatten().round(1), *[None] * (146 - points.size)]
        columns = (f"{axis}{n}" for n in range(73) for axis in "xy")
        facts = {"Distance": 1, "env-temp": 22.5}
        rows.append({"ID": f"R11{number}", **dict(zip(columns, cells, strict=True)), **facts})
    write_rows(folder / "S1.csv", rows)


def train_faces(task, data, out, *overrides):
    return run_face_task(task, ["tiny", f"data={data}", f"out={out}", *overrides])


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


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
