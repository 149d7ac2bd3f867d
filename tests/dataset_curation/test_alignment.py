import cv2
import numpy as np
import pytest
from PIL import Image

from dataset_curation.addition import Target
from dataset_curation.alignment import mean_displacement
from dataset_curation.curate import curate_listing
from dataset_curation.errors import UserError
from dataset_curation.preparation import Preparation
from dataset_curation.shards.pairs import Pairs
from dataset_curation.sources.pairs import list_pairs
from thermalgen.demo.scenes import write_scenes


def curate(raw, out, align=None):
    listing = list_pairs(raw / "rgb", raw / "thermal", "train")
    return curate_listing(listing, Target(out, "rig"), Preparation(align=align), map)


def displace(source, target, zoom, shift):
    """Enlarge an image about its centre, then move it."""
    pixels = np.array(Image.open(source))
    centre = (np.array(pixels.shape[1::-1]) - 1) / 2
    matrix = np.column_stack([np.eye(2) * zoom, centre * (1 - zoom) + shift])
    target.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(cv2.warpAffine(pixels, matrix, pixels.shape[1::-1])).save(
        target, compress_level=1
    )


def test_a_wider_and_larger_rgb_is_brought_onto_the_thermal_grid(tmp_path):
    """The thermal camera sees 200 x 160 of a 320 x 240 scene. The RGB shows it all, larger."""
    write_scenes(tmp_path / "raw", "day", 16, seed=0)
    expected = []
    for path in sorted((tmp_path / "raw/rgb").iterdir()):
        scene, thermal = Image.open(path), tmp_path / "raw/thermal" / path.name
        expected.append(np.array(scene.resize((320, 240)).crop((70, 35, 270, 195)), float))
        scene.resize((960, 720)).save(path)
        Image.open(thermal).resize((320, 240)).crop((70, 35, 270, 195)).save(thermal)

    flagged = curate(tmp_path / "raw", tmp_path / "plain", align=False)
    assert flagged.rigs[0].misaligned and "--align" in flagged.warnings[0]
    assert Pairs(tmp_path / "plain", "rig", "train")[0][0].shape == (160, 200, 3)
    with pytest.raises(UserError, match="new folder"):
        curate(tmp_path / "raw", tmp_path / "plain", align=True)

    (rig,) = curate(tmp_path / "raw", tmp_path / "aligned").rigs
    truth = np.array([[200 / 320, 0, 10 * 200 / 320], [0, 160 / 240, -5 * 160 / 240]])
    assert mean_displacement(np.array(rig.matrix) - truth + np.eye(2, 3), (160, 200)) < 0.7
    rgb, _ = Pairs(tmp_path / "aligned", "rig", "train")[3]
    assert np.abs(rgb - expected[3]).mean() < 3

    for path in sorted((tmp_path / "raw/rgb").iterdir())[7:]:
        path.unlink()
    (few,) = curate(tmp_path / "raw", tmp_path / "few").rigs
    assert (few.misaligned, few.aligned) == (True, False)


def test_unrelated_images_are_not_aligned_by_chance(tmp_path):
    random = np.random.default_rng(0)
    for side in ("rgb", "thermal"):
        (tmp_path / "raw" / side).mkdir(parents=True)
        for n in range(10):
            noise = Image.fromarray(random.integers(0, 256, (20, 24), np.uint8))
            noise.resize((130, 100)).crop((n, n, 110 + n, 85 + n)).save(
                tmp_path / f"raw/{side}/{n}.png"
            )
    (rig,) = curate(tmp_path / "raw", tmp_path / "plain").rigs
    assert rig.matrix is None and not rig.misaligned
    with pytest.raises(UserError, match="cannot align"):
        curate(tmp_path / "raw", tmp_path / "aligned", align=True)


REAL = {
    "msrs": ("msrs/test/vi", "msrs/test/ir"),
    "roadscene": ("roadscene/test/crop_LR_visible", "roadscene/test/cropinfrared"),
    "llvip": ("llvip/visible/train", "llvip/infrared/train"),
}


@pytest.mark.parametrize("name", REAL)
def test_real_pairs_are_not_flagged(reference, name, tmp_path):
    listing = list_pairs(*(reference / "data" / side for side in REAL[name]), "train")
    outcome = curate_listing(listing, Target(tmp_path, name), Preparation(), map)
    assert {rig.verdict for rig in outcome.rigs} == {"aligned"}


@pytest.mark.parametrize(("zoom", "shift"), [(1, (12, 0)), (1.2, (0, 0)), (1.2, (12, 12))])
@pytest.mark.parametrize("name", ["msrs", "roadscene"])
def test_displaced_real_pairs_are_flagged_and_corrected(reference, name, zoom, shift, tmp_path):
    raw = tmp_path / "raw"
    rgb, thermal = (reference / "data" / side for side in REAL[name])
    for path in sorted(thermal.iterdir())[::2]:
        displace(path, raw / "thermal" / f"{path.stem}.png", zoom, shift)
    (raw / "rgb").symlink_to(rgb)
    (rig,) = curate(raw, tmp_path / "data", align=True).rigs
    assert rig.misaligned

    # RoadScene is registered to under a pixel, so the known displacement is the whole answer.
    # MSRS is itself about 4 px off, which aligning also removes. That part is measured on its
    # training pairs, which are not among those displaced.
    own = np.eye(2, 3)
    if name == "msrs":
        listing = list_pairs(
            *(reference / "data/msrs/train" / side for side in ("vi", "ir")), "train"
        )
        del listing.pairs[1::2]
        (untouched,) = curate_listing(
            listing, Target(tmp_path / "own", name), Preparation(), map
        ).rigs
        own = np.array(untouched.matrix)
    undone = np.array(rig.matrix) @ np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]], [0, 0, 1]])
    height, width = Pairs(tmp_path / "data", "rig", "train")[0][1].shape
    error = mean_displacement(undone - own + np.eye(2, 3), (height / zoom, width / zoom))
    print(f"{name}, zoom {zoom}, shift {shift}: {rig.error} px before, {error:.2f} px after")
    assert error < 2
