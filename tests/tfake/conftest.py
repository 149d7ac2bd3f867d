import shutil

import pytest

from dataset_curation.addition import Target
from dataset_curation.curate import curate_listing
from dataset_curation.faces.curate import curate_faces
from dataset_curation.faces.layouts import FACE_CALIBRATION
from dataset_curation.preparation import Preparation
from dataset_curation.sources.pairs import list_pairs
from tests.support import FLOAT32, add_faces, in_process, train_faces
from tfake import Landmarker
from tfake.cli import main
from tfake.demo.files import write_faces
from tfake.jobs.synthesis import ByThermalizer, synthesize


@pytest.fixture(scope="session")
def faces(tmp_path_factory):
    """Simulated `portraits` and `textures`, the same people in a `camera`, and `lab` pairs."""
    data = tmp_path_factory.mktemp("faces") / "data"
    raw = add_faces(data, (48, 6, 10))
    write_faces(None, raw / "camera", range(64))
    write_faces(raw / "lab-rgb", raw / "lab-thermal", range(100, 124), labelled=False)
    options = {"sizes": (48, 6, 10), "calibration": FACE_CALIBRATION}
    curate_faces("thermal", raw / "camera", Target(data, "camera"), map, **options)
    pairs = list_pairs(raw / "lab-rgb", raw / "lab-thermal", "train")
    curate_listing(pairs, Target(data, "lab"), Preparation(calibration=FACE_CALIBRATION), map)
    return data


@pytest.fixture(scope="session")
def raw(faces):
    return faces.parent / "data-raw"


@pytest.fixture(scope="session")
def thermalizer(faces, tmp_path_factory):
    options = "steps=350", "optimizer.cooldown=0.5", "size=48", "working_size=56", FLOAT32
    return train_faces("thermalizer", faces, tmp_path_factory.mktemp("thermalizer"), *options)


@pytest.fixture(scope="session")
def synthesized(faces, thermalizer, tmp_path_factory):
    data = shutil.copytree(faces, tmp_path_factory.mktemp("synthesized") / "data")
    synthesize(ByThermalizer(thermalizer), data, "portraits", data, "thermalized", map)
    return data


@pytest.fixture(scope="session")
def landmarker(faces, tmp_path_factory):
    options = ["steps=1000", "batch_size=16", "thermal=0.75", "validation.samples=16", FLOAT32]
    options += ["distractors=0.1", "augment.rotation=20", "augment.invert=0", "log_every=50"]
    return train_faces("landmarker", faces, tmp_path_factory.mktemp("landmarker"), *options)


@pytest.fixture(scope="session")
def find(landmarker):
    return Landmarker.from_pretrained(landmarker)


@pytest.fixture
def cli(monkeypatch, capsys):
    return in_process(main, monkeypatch, capsys)
