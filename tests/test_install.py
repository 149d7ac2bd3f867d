"""The built wheel, alone in an environment of its own, used from elsewhere with an empty home.

Only the dependencies are borrowed from the environment that runs the tests.
"""

import os
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT, command, read_csv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel):
    prefix = wheel.parent / "environment"
    venv.create(prefix, symlinks=True)
    python = prefix / "bin/python"
    command(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel)
    site = next(prefix.glob("lib/python*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    found = command(python, "-c", "import tfake; print(tfake.__file__)", cwd=prefix)
    assert Path(found.stdout).is_relative_to(site)
    return prefix / "bin"


@pytest.fixture
def stranger(installed, tmp_path):
    (tmp_path / "home").mkdir()
    bare = {"HOME": tmp_path / "home", "HF_HUB_OFFLINE": 1, "PYTHONPATH": ""}
    bare["PATH"] = f"{installed}{os.pathsep}{os.defpath}"
    return lambda name, *words: command(installed / name, *words, timeout=900, cwd=tmp_path, **bare)


def test_the_wheel_holds_every_recipe_and_template(wheel):
    wanted = {f"dataset_curation/{path.relative_to(ROOT)}" for path in ROOT.glob("configs/**/*.*")}
    for package in ("dataset_curation", "thermalgen", "tfake"):
        files = (ROOT / package).rglob("*.*")
        wanted |= {str(path.relative_to(ROOT)) for path in files if path.suffix != ".pyc"}
    names = ZipFile(wheel).namelist()
    assert {name for name in names if ".dist-info" not in name} == wanted
    assert any(name.endswith("LICENSE") for name in names)


def test_the_demos_model_beats_every_baseline_and_keeps_styles_apart(stranger, tmp_path):
    done, out = stranger("thermalgen", "demo"), tmp_path / "thermalgen-demo"
    assert "simulated" in done.stdout and "sheet.png" in done.stdout
    rows = read_csv(out / "scores/scores.csv")

    def stack(folder):
        return np.stack([np.array(Image.open(path), float) for path in sorted(folder.iterdir())])

    for style, other in (("day", "night"), ("night", "day")):
        for metric in ("psnr", "ssim"):
            mine = [row for row in rows if row["style"] == style]
            assert max(mine, key=lambda row: float(row[metric]))["method"] == "model"
        made = stack(out / "samples" / style)
        own, wrong = (stack(out / "scenes" / name / "test/thermal") for name in (style, other))
        assert np.abs(made - own).mean() < np.abs(made - wrong).mean() / 3


def test_the_face_demo_runs_the_whole_chain(stranger, tmp_path):
    assert "temperatures" in stranger("tfake", "--help").stdout
    stranger(
        "python",
        "-c",
        "from pathlib import Path; from tfake.demo.run import run_demo\n"
        "table = run_demo(Path('demo'), ['steps=3', 'validation.samples=2'])\n"
        "Path('styles').write_text(' '.join(sorted({row['style'] for row in table})))",
    )
    assert (tmp_path / "styles").read_text() == "camera generated portraits textures thermalized"
    mix = "generated 0.315, portraits 0.270, thermalized 0.315"
    out = tmp_path / "demo"
    assert mix in (out / "landmarker/run.json").read_text()
    readings = read_csv(out / "temperatures/temperatures.csv")
    assert {row["ambient"] for row in readings} >= {"21.0", "26.0"}
    assert (out / "sheet.png").exists()
