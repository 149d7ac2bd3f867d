import json
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import ROOT, command, snapshot
from thermalgen.demo.run import run_demo


def test_help_imports_nothing_heavy():
    done = command(sys.executable, "-X", "importtime", "-m", "thermalgen", "--help")
    assert "curate" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported.isdisjoint({"torch", "numpy", "pydantic", "ray"})


def test_the_launcher_trains_under_accelerate(data, tmp_path):
    launcher = ROOT / "launchers/train_sit.py"
    command("accelerate", "launch", launcher, "tiny", f"data={data}", f"out={tmp_path}", "steps=2")
    assert (tmp_path / "model/thermalgen.json").exists()


def test_sample_equals_the_pipeline_and_marks_its_files(cli, model, pipe, photos, tmp_path):
    options = ["--style", "night", "--cfg", 2, "--steps", 3, "--seed", 7, "--out", tmp_path]
    assert cli("sample", model, photos, *options)[0] == 0
    written = Image.open(tmp_path / "0004.png")
    generator = torch.Generator().manual_seed(7)
    (expected,) = pipe(photos / "0004.png", "night", 2.0, 3, generator=generator).images
    np.testing.assert_allclose(np.array(written, int), np.array(expected), atol=1)
    facts = json.loads(written.info["thermalgen"])
    assert (facts["synthetic"], facts["style"], facts["guidance"], facts["seed"]) == (
        True,
        "night",
        2,
        7,
    )


def test_sample_goes_on_past_an_unreadable_file(cli, model, photos, tmp_path):
    source = shutil.copytree(photos, tmp_path / "in")
    (source / "0002.png").write_bytes(b"broken")
    Image.open(source / "0001.png").save(source / "0001.jpg")
    for _ in range(2):  # The second time, its own outputs are neither inputs nor in the way.
        status, out, err = cli("sample", model, source, "--steps", 1, "--out", source / "out")
        assert status == 0 and "Wrote 6 results" in out and "1 unreadable" in out
        assert "0002.png is not an image" in err
    assert {"0001.jpg.png", "0001.png.png", "0003.png"} < {
        p.name for p in (source / "out").iterdir()
    }


MISTAKES = {
    "curate pairs --rgb {tmp}/absent --thermal {thermal} --style a --out {new}": "no folder",
    "curate pairs --rgb {rgb} --thermal {tmp}/other --style a --out {new}": "no matching pairs",
    "curate pairs --rgb {rgb} --thermal {thermal} --style ../a --out {new}": "style '../a'",
    "curate pairs --rgb {rgb} --thermal {thermal} --style a --out {tmp}/other": "other files",
    "curate pairs --rgb {rgb}": "Missing option",
    "train sit tiny data={tmp}/absent out={new}": "no data folder",
    "train sit tiny data={rgb} out={new}": "manifest.json",
    "train sit tiny data={data}": "out: a value is required",
    "train sit tiny data={data} out={new} step=3": "did you mean 'steps'",
    "train sit tiny data={data} out={new} mix.dusk=1": "day, night",
    "train sit tiny data={data} out={new} size=30": "multiple of 8",
    "train sit tiny data={data} out={new} vae={model}": "is a generator, not a VAE",
    "train sit tiny data={data} out={tmp}/other": "other files",
    "train vae tiny data={data} out={model}/..": "another recipe",
    "sample {model} {rgb} --style dusk --out {new}": "day, night",
    "sample {model} {rgb} --cfg 2 --out {new}": "--cfg needs a --style",
    "sample {vae} {rgb} --out {new}": "is a VAE, not a generator",
    "sample {tmp}/absent {rgb} --out {new}": "no model folder",
    "sample {tmp}/cut {rgb} --out {new}": "truncated",
    "sample {model} {tmp}/absent --out {new}": "no file or folder",
    "sample {model} {rgb} --out {thermal}": "not an earlier output",
    "sample {model} {rgb}/0000.png --out {rgb}": "not an earlier output",
    "sample {model} {tmp}/other --out {new}": "no image could be read",
    "evaluate {data} --model {model} --style dusk --out {new}": "day, night",
    "evaluate {data} --model {model} --size 30 --out {new}": "multiple of 8",
    "evaluate {data} --model {model} --solver rk4 --out {new}": "unknown solver",
    "demo --out {tmp}/other": "other files",
}


@pytest.mark.parametrize(("line", "cause"), MISTAKES.items())
def test_a_mistake_is_one_line_and_writes_nothing(
    line, cause, cli, data, vae, model, photos, tmp_path
):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/x.png").write_text("mine")
    weights = shutil.copytree(model, tmp_path / "cut") / "transformer/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    places = {"data": data, "vae": vae, "model": model, "tmp": tmp_path, "new": tmp_path / "new"}
    places |= {"rgb": photos, "thermal": photos.parent / "thermal"}
    watched = (tmp_path, photos.parent, model.parent)
    before = [snapshot(folder) for folder in watched]
    status, _, err = cli(*[word.format(**places) for word in line.split()])
    assert status == 2
    assert cause in err and len(err.splitlines()) == 1
    assert [snapshot(folder) for folder in watched] == before
    assert not places["new"].exists()


def test_the_demo_runs_every_stage(tmp_path):
    table = run_demo(tmp_path, ["steps=2"])
    assert {(row["style"], row["n"]) for row in table} == {("day", 32), ("night", 32)}
    assert len(list((tmp_path / "samples/night").iterdir())) == 32
    assert (tmp_path / "sheet.png").exists()
