"""Checks, scaling, near-duplicates and the report."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from dataset_curation.addition import Target
from dataset_curation.curate import curate_listing
from dataset_curation.errors import UserError
from dataset_curation.images.thermal import Calibration
from dataset_curation.preparation import Preparation
from dataset_curation.shards.pairs import Pairs
from dataset_curation.sources.pairs import list_pairs
from thermalgen.data.augment import whole_view
from thermalgen.data.loader import load_batches
from thermalgen.demo.scenes import write_scenes

RAMP = np.linspace(7000, 10000, 96 * 96).reshape(96, 96).astype(np.uint16)


@pytest.fixture
def raw(tmp_path):
    write_scenes(tmp_path / "raw", "day", 20, seed=0)
    return tmp_path / "raw"


def curate(raw, split="train", calibration=None, **target):
    listing = list_pairs(raw / "rgb", raw / "thermal", split)
    preparation = Preparation(calibration=calibration or Calibration())
    return curate_listing(listing, Target(raw.parent / "data", "day", **target), preparation, map)


def replace_thermal(raw, suffix, save):
    for number, path in enumerate(sorted((raw / "thermal").iterdir())):
        path.unlink()
        save(path.with_suffix(suffix), number)


def recompress(raw, name, copy):
    for side in ("rgb", "thermal"):
        Image.open(raw / side / f"{name}.png").save(raw / side / f"{copy}.jpg", quality=90)


def test_blank_saturated_and_repeated_frames_are_rejected(raw):
    Image.new("L", (96, 96), 77).save(raw / "thermal/0001.png")
    glare = np.full((96, 96, 3), 255, np.uint8)
    glare[:4] = 0
    Image.fromarray(glare).save(raw / "rgb/0002.png")
    for side in ("rgb", "thermal"):
        shutil.copy(raw / side / "0003.png", raw / side / "0004.png")
    shutil.copy(raw / "thermal/0005.png", raw / "thermal/0006.png")
    outcome = curate(raw)
    assert {each.name: each.reason for each in outcome.rejections} == {
        "0001": "the thermal image is blank",
        "0002": "the RGB image is saturated",
        "0004": "is a duplicate of '0003'",
    }
    assert outcome.warnings == ["2 pairs share their thermal file with another, such as '0005'"]


def test_a_near_duplicate_leaves_a_split_that_we_make(raw):
    recompress(raw, "0000", "0020")
    outcome = curate(raw, None)
    assert "'0020' and '0000': they moved to gap" in outcome.warnings[0]
    assert Pairs(raw.parent / "data", "day", "test").names == ["0019"]


def test_a_near_duplicate_in_a_stated_split_is_reported(raw):
    curate(raw)
    recompress(raw, "0007", "again")
    for path in raw.glob("*/0*"):
        path.unlink()
    outcome = curate(raw, "test")
    assert outcome.added == {"test": 1}
    assert "'again' and '0007': the split is kept" in outcome.warnings[0]


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("suffix", [".tif", ".npy"])
def test_a_ramp_of_counts_reaches_the_training_batch(raw, order, suffix):
    def save(path, _):
        values = RAMP.astype(f"{order}u2")
        if suffix == ".npy":
            np.save(path, values)
        else:
            Image.frombytes("I;16B" if order == ">" else "I;16", (96, 96), values.tobytes()).save(
                path
            )

    replace_thermal(raw, suffix, save)
    assert curate(raw, window=(7000, 10000)).stored.scaling == "fixed"
    pairs = Pairs(raw.parent / "data", "day", "train")
    np.testing.assert_array_equal(pairs.measured(0)[1].values, RAMP)
    (batch,) = load_batches(lambda n: whole_view(pairs, n, 96), [[0]], torch.device("cpu"), 0)
    np.testing.assert_array_equal((batch["thermal"][0] * 3000 + 7000).round(), RAMP)


def test_scaling_by_dataset_keeps_frames_comparable_and_by_image_does_not(raw):
    replace_thermal(raw, ".png", lambda path, n: Image.fromarray(RAMP + 300 * n).save(path))

    def warmer_by():
        pairs = Pairs(raw.parent / "data", "day", "train")
        return pairs[15][1].mean() - pairs[5][1].mean()

    low, high = curate(raw).stored.window
    assert warmer_by() == pytest.approx(3000 / (high - low), abs=1e-4)
    assert curate(raw, scaling="image").stored.window is None
    assert warmer_by() == pytest.approx(0, abs=1e-6)
    assert curate(raw).stored.scaling == "image"


def test_a_calibration_is_recorded_and_units_do_not_mix(raw):
    replace_thermal(raw, ".png", lambda path, _: Image.fromarray(RAMP).save(path))
    assert curate(raw, calibration=Calibration(unit="kelvin", scale=0.04)).stored.unit == "celsius"
    _, thermal = Pairs(raw.parent / "data", "day", "train").measured(0)
    assert thermal.values[0, 0] == pytest.approx(6.85)
    with pytest.raises(UserError, match="stored already with other options"):
        curate(raw)
    write_scenes(raw, "day", 20, seed=1)
    with pytest.raises(UserError, match="would mix celsius"):
        curate(raw)


def test_the_report_shows_names_as_text(raw):
    name = "<img src=x onerror=alert(1)>&"
    (raw / "rgb" / f"{name}.png").write_text("not an image")
    curate(raw)
    page = (raw.parent / "data/report.html").read_text()
    assert name not in page and "&lt;img src=x onerror=alert(1)&gt;&amp;" in page
    assert page.count("data:image/jpeg") == 4 and "<rect" in page
