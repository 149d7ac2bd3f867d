"""Our side of `tfake label`. MediaPipe sends usage metrics, so a stand-in takes its place."""

import sys
from contextlib import nullcontext
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from dataset_curation.addition import Target
from dataset_curation.faces.curate import curate_faces
from dataset_curation.shards.faces import Faces
from tfake.demo.files import write_faces

MESH = np.random.default_rng(0).uniform(0.2, 0.8, (478, 2))


class FaceLandmarker(nullcontext):
    """It finds `MESH` in every image that is not flat."""

    @classmethod
    def create_from_options(cls, model):
        if model != b"task":
            raise RuntimeError("Unable to open zip archive")
        return cls()

    def detect(self, image):
        assert (image.dtype, image.shape[2]) == (np.uint8, 3)
        face = [SimpleNamespace(x=x, y=y) for x, y in MESH]
        return SimpleNamespace(face_landmarks=[face] if np.ptp(image) else [])


@pytest.fixture
def label(cli, monkeypatch, tmp_path):
    vision = SimpleNamespace(FaceLandmarker=FaceLandmarker, FaceLandmarkerOptions=lambda base: base)
    mediapipe = SimpleNamespace(
        __spec__=ModuleSpec("mediapipe", None),
        tasks=SimpleNamespace(
            vision=vision, BaseOptions=lambda model_asset_buffer: model_asset_buffer
        ),
        Image=lambda layout, pixels: pixels,
        ImageFormat=SimpleNamespace(SRGB="srgb"),
    )
    monkeypatch.setitem(sys.modules, "mediapipe", mediapipe)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.task").write_bytes(b"task")
    write_faces(tmp_path / "in/day", None, range(2))
    Image.new("L", (40, 30)).save("wall.png")

    def call(source="in", model="model.task", out="dense.npz"):
        return cli("label", source, "--model", model, "--out", out)

    return call


def test_curation_reads_the_labels_as_pixels(label, tmp_path):
    (tmp_path / "wall.png").rename("in/wall.png")
    (tmp_path / "in/broken.png").write_text("not a picture")
    status, out, err = label()
    assert (status, "model-labelled points for 2 images" in out) == (0, True)
    assert "broken.png" in err and "wall.png shows no face" in err
    target, dense = Target(tmp_path / "data", "rgb"), tmp_path / "dense.npz"
    curate_faces("rgb", tmp_path / "in/day", target, map, dense=dense, split="train")
    first, second = Faces(tmp_path / "data", "rgb", "train")
    np.testing.assert_allclose([first.points[478], second.points[478]], [MESH * 128] * 2, atol=0.51)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"source": "wall.png"}, "no image was labelled: wall.png shows no face"),
        ({"model": "wall.png"}, "is not MediaPipe's face_landmarker.task"),
        ({"model": "absent.task"}, "absent.task"),
        ({"out": "dense.csv"}, "ends in .npz"),
    ],
)
def test_a_failure_is_named_and_writes_nothing(label, tmp_path, given, cause):
    status, _, err = label(**given)
    assert (status, cause in err, list(tmp_path.glob("dense*"))) == (2, True, []), err


def test_earlier_labels_are_kept(label, tmp_path):
    (tmp_path / "dense.npz").write_text("earlier")
    assert "must be a new file" in label()[2]
    assert (tmp_path / "dense.npz").read_text() == "earlier"


def test_without_mediapipe(label, monkeypatch):
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    assert "`mediapipe` extra" in label()[2]
