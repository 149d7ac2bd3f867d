"""Files of each stored format, made from simulated data, which every later release must open.

Never make them again. A new format version gets a new folder beside `version-1`.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from dataset_curation.errors import UserError
from dataset_curation.shards.faces import Faces
from dataset_curation.shards.pairs import Pairs
from tests.support import FLOAT32, metrics, train
from tfake import Adapter, Landmarker, Thermalizer, ambient
from thermalgen import ThermalGenPipeline

FROZEN = Path(__file__).parent / "version-1"
RGB = (np.indices((32, 32, 3)).sum(0) * 4 % 256).astype(np.uint8)


def generated(folder, style):
    pipe = ThermalGenPipeline.from_pretrained(folder / "sit/model")
    pipe.add_style(folder / "style.safetensors")
    latents = torch.linspace(-2, 2, 4 * 16 * 16).view(1, 4, 16, 16)
    return pipe(RGB, style, 2.0, 4, latents=latents, output_type="np").images


def face(folder):
    stored = Faces(folder / "faces", "camera", "train")[1]
    return np.r_[stored.image.values.flatten(), stored.mask.flatten(), stored.points[70].flatten()]


def located(folder):
    window = torch.from_numpy(RGB).permute(2, 0, 1)[None] / 255
    return torch.dstack(Landmarker.from_pretrained(folder / "landmarker").network.locate(window))


READERS = {
    "pairs": lambda folder: np.dstack(Pairs(folder / "pairs", "night", "train")[2]),
    "model": lambda folder: generated(folder, "day"),
    "style": lambda folder: generated(folder, "night"),
    "faces": face,
    "thermalizer": lambda folder: Thermalizer.from_pretrained(folder / "thermalizer").thermalize(
        RGB
    )["warm"],
    "landmarker": located,
    "adapter": lambda folder: Adapter.from_pretrained(folder / "adapter").adapt(
        RGB[:5, 3, :2] * 1.0
    ),
    "normalizer": lambda folder: ambient.load(folder / "normalizer.safetensors").transform(
        [[30, 33]], [22]
    ),
}


def summary(values):
    values = np.asarray(values, float).flatten()
    return values[np.linspace(0, len(values) - 1, 12).astype(int)].tolist()


@pytest.mark.parametrize("name", READERS)
def test_it_gives_what_it_gave(name):
    expected = json.loads((FROZEN / "expected.json").read_text())[name]
    assert summary(READERS[name](FROZEN)) == pytest.approx(expected, abs=1e-3)


def test_the_checkpoint_is_continued(tmp_path):
    folder = shutil.copytree(FROZEN, tmp_path / "copy")
    options = "batch_size=2 validation.samples=0 latents.cache=false mix.day=1 optimizer.lr=0.03"
    shape = "model.depth=1", "model.width=8", f"vae={folder / 'sit/model/thermal_vae'}"
    train("sit", folder / "pairs", folder / "sit", "steps=5", FLOAT32, *shape, *options.split())
    assert [row["step"] for row in metrics(folder / "sit")] == [4, 5]


@pytest.mark.parametrize("name", READERS)
def test_a_newer_version_is_refused_by_name(name, tmp_path):
    folder = shutil.copytree(FROZEN, tmp_path / "copy")
    for path in [*folder.glob("*.safetensors"), *folder.rglob("*.json")]:
        path.write_bytes(re.sub(rb'(format_version\\?": ?)1', rb"\g<1>7", path.read_bytes()))
    with pytest.raises(UserError, match="format version 7"):
        READERS[name](folder)
