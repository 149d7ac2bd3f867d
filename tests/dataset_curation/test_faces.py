import io
import json
import os
import pickle
import shutil
from collections import Counter

import numpy as np
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dataset_curation.addition import Target
from dataset_curation.errors import UserError
from dataset_curation.faces.charlotte import read_annotations
from dataset_curation.faces.curate import curate_faces
from dataset_curation.faces.dense import DenseLabels
from dataset_curation.faces.layouts import LAYOUTS, PAIRED_LAYOUTS
from dataset_curation.faces.points import decode_points
from dataset_curation.images.geometry import moved, warp
from dataset_curation.shards.faces import Faces
from dataset_curation.shards.pairs import Pairs
from tests.support import snapshot, write_charlotte
from tfake.cli.curate import LAYOUT_NAMES
from tfake.demo.files import write_faces, write_textures
from thermalgen.data.mix import Mix


def curate(layout, raw, data, **options):
    return curate_faces(layout, raw, Target(data, options.pop("style", layout)), map, **options)


@pytest.fixture(scope="module")
def portraits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portraits")
    write_faces(folder, None, range(12))
    return folder


def test_the_command_offers_every_layout():
    assert set(LAYOUT_NAMES) == {*LAYOUTS, *PAIRED_LAYOUTS}


def test_facesynthetics_keeps_its_bytes_labels_and_terms(portraits, tmp_path):
    dense = {f"{n:06d}.png": np.random.default_rng(n).random((478, 3)) for n in range(11)}
    np.savez(tmp_path / "dense.npz", **dense)
    options = {"sizes": (8, 1, 3), "dense": tmp_path / "dense.npz"}
    outcome = curate("facesynthetics", portraits, tmp_path / "data", **options)
    assert outcome.added == {"train": 8, "val": 1, "test": 3}
    assert "non-commercial" in outcome.stored.terms[0]
    assert outcome.warnings == ["1 images have no dense points, such as '000011'"]

    face = Faces(tmp_path / "data", "facesynthetics", "test")[0]
    np.testing.assert_array_equal(face.mask, Image.open(portraits / "000009_seg.png"))
    np.testing.assert_allclose(face.points[70], np.loadtxt(portraits / "000009_ldmks.txt"))
    np.testing.assert_allclose(face.points[478], dense["000009.png"][:, :2] * 128 - 0.5, atol=1e-4)
    tar = tmp_path / "data/shards/facesynthetics/test-00000.tar"
    sample = next(iter(webdataset.WebDataset(str(tar), shardshuffle=False)))
    assert sample["rgb.png"] == (portraits / "000009.png").read_bytes()
    assert np.load(io.BytesIO(sample["points70.npy"])).shape == (70, 2)

    before = snapshot(tmp_path / "data")
    assert curate("facesynthetics", portraits, tmp_path / "data", **options).present == 12
    assert snapshot(tmp_path / "data") == before
    with pytest.raises(UserError, match="holds rgb_faces, where pairs"):
        Pairs(tmp_path / "data", "facesynthetics", "train")
    with pytest.raises(UserError, match="nothing to train on"):
        Mix(tmp_path / "data", None, 0)


def test_damaged_faces_are_named_and_the_rest_kept(portraits, tmp_path):
    raw = shutil.copytree(portraits, tmp_path / "raw")
    (raw / "000000.png").write_bytes((raw / "000000.png").read_bytes()[:300])
    (raw / "000001_seg.png").unlink()
    Image.new("L", (64, 64)).save(raw / "000002_seg.png")
    Image.new("L", (128, 128), 40).save(raw / "000003_seg.png")
    np.savetxt(raw / "000004_ldmks.txt", np.loadtxt(raw / "000004_ldmks.txt") / 128)
    np.savetxt(raw / "000005_ldmks.txt", np.loadtxt(raw / "000005_ldmks.txt") * 4)
    (raw / "000006_ldmks.txt").write_text("1 2\n3\n")
    np.savez(tmp_path / "dense.npz", **{"000007.png": np.r_[np.eye(2), [[np.nan, 0]]]})
    outcome = curate(
        "facesynthetics", raw, tmp_path / "data", split="train", dense=tmp_path / "dense.npz"
    )
    reasons = [each.reason for each in sorted(outcome.rejections, key=lambda each: each.name)]
    causes = (
        "damaged",
        "_seg.png",
        "64 x 64",
        "value 40",
        "fractions",
        "outside",
        "line 2",
        "not numbers",
    )
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True))
    assert outcome.added == {"train": 4}


def test_t_fake_follows_the_split_of_its_rgb_faces(portraits, tmp_path):
    data = tmp_path / "data"
    curate("facesynthetics", portraits, data, sizes=(2, 3, 7))
    for condition, level in (("cold", 32768), ("warm", 49152)):
        (tmp_path / "raw" / condition).mkdir(parents=True)
        for number in range(12):
            image = np.full((128, 128), level, np.uint16)
            image[number] = 0
            Image.fromarray(image).save(tmp_path / "raw" / condition / f"{number:06d}_thermal.png")
    with pytest.raises(UserError, match="--labels"):
        curate("t-fake", tmp_path / "raw", data)
    with pytest.raises(UserError, match="the same face or class is in val"):
        curate("t-fake", tmp_path / "raw", data, labels=portraits, split="train")
    assert curate("t-fake", tmp_path / "raw", data, labels=portraits).added == {
        "train": 4,
        "val": 6,
        "test": 14,
    }
    cold, _, warm, _ = Faces(data, "t-fake", "train")
    assert (cold.name, warm.meta["condition"]) == ("cold/000000", "warm")
    np.testing.assert_allclose(
        [each.image.values.max() for each in (cold, warm)], [30, 35], atol=1e-3
    )
    np.testing.assert_array_equal(
        warm.points[70], Faces(data, "facesynthetics", "train")[0].points[70]
    )


def test_textures_are_split_by_class(tmp_path):
    write_textures(tmp_path / "flat", 30)
    for number, path in enumerate(sorted((tmp_path / "flat").iterdir())):
        (tmp_path / f"dtd/images/class{number // 3}").mkdir(parents=True, exist_ok=True)
        path.rename(tmp_path / f"dtd/images/class{number // 3}" / path.name)
    outcome = curate("textures", tmp_path / "dtd", tmp_path / "data")
    assert outcome.added == {"train": 24, "val": 3, "test": 3}
    groups = [
        {m["group"] for m in Faces(tmp_path / "data", "textures", s).metas} for s in outcome.added
    ]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 10
    with pytest.raises(UserError, match="same face or class"):
        curate("textures", tmp_path / "dtd", tmp_path / "other", sizes=(20, 5, 5))


def test_300w_has_its_official_subsets_and_counts_from_one(portraits, tmp_path):
    places = ["afw", "helen/trainset", "helen/testset", "lfpw/testset", "ibug"]
    for number, place in enumerate(places):
        (tmp_path / "raw" / place).mkdir(parents=True)
        shutil.copy(portraits / f"{number:06d}.png", tmp_path / "raw" / place / "a.png")
        rows = "".join(f"{n + 1} {n + 11}\n" for n in range(68))
        (tmp_path / "raw" / place / "a.pts").write_text(f"version: 1\nn_points: 68\n{{\n{rows}}}")
    assert curate("300w", tmp_path / "raw", tmp_path / "data").added == {"train": 2, "test": 3}
    test = Faces(tmp_path / "data", "300w", "test")
    assert [meta["subset"] for meta in test.metas] == ["common", "challenging", "common"]
    assert test.points(0)[68][0].tolist() == [0, 10]


def test_sf_tl54_joins_its_shapes_without_the_box(portraits, tmp_path):
    points = np.loadtxt(portraits / "000000_ldmks.txt")[:54]
    shapes = [("chin", points[:17]), ("face", [[0, 0], [9, 9]]), ("rest", points[17:])]
    for part in ("images", "json"):
        (tmp_path / "raw/gray/val" / part).mkdir(parents=True)
    Image.open(portraits / "000000.png").convert("L").save(tmp_path / "raw/gray/val/images/1_1.png")
    listed = [{"label": label, "points": np.array(each).tolist()} for label, each in shapes]
    (tmp_path / "raw/gray/val/json/1_1.json").write_text(json.dumps({"shapes": listed}))
    assert curate("sf-tl54", tmp_path / "raw", tmp_path / "data").added == {"val": 1}
    np.testing.assert_allclose(Faces(tmp_path / "data", "sf-tl54", "val").points(0)[54], points)


@pytest.mark.parametrize(
    ("layout", "rgb", "thermal", "split"),
    [
        ("sejong", "s{}/1_v.jpg", "s{}/1_t.jpg", None),
        ("tufts", "TD_RGB_E_Set1/{}/TD_RGB_E_2.jpg", "TD_IR_E_Set1/{}/TD_IR_E_2.jpg", "test"),
    ],
)
def test_paired_layouts(tmp_path, layout, rgb, thermal, split):
    for name in [each.format(n) for n in (1, 2) for each in (rgb, thermal)] + ["s1/1_nir.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    listing = PAIRED_LAYOUTS[layout](tmp_path, None)
    found = [(pair.rgb.path, pair.thermal.path, pair.split) for pair in listing.pairs]
    assert found == [
        (str(tmp_path / rgb.format(n)), str(tmp_path / thermal.format(n)), split) for n in (1, 2)
    ]
    assert not listing.rejections


def test_charlotte_is_in_degrees_with_both_conventions(tmp_path):
    write_charlotte(tmp_path / "raw", 8)
    assert curate("charlotte", tmp_path / "raw", tmp_path / "data").added == {"train": 4, "test": 4}
    both = [face for s in ("train", "test") for face in Faces(tmp_path / "data", "charlotte", s)]
    assert Counter(count for face in both for count in face.points) == {73: 4, 43: 4}
    assert all(33 < face.image.values.max() < 38 and face.meta["ambient"] == 22.5 for face in both)
    write_charlotte(tmp_path / "more", 20)
    assert curate("charlotte", tmp_path / "more", tmp_path / "data").present == 8


def test_the_real_charlotte_rows_that_are_damaged(reference):
    found = read_annotations(sorted((reference / "data/charlotte").glob("S*.csv")))
    assert len(found.frames) + len(found.rejections) == 736 + 499 + 1275 + 1020
    reasons = Counter(" ".join(each.reason.split()[-2:]) for each in found.rejections)
    assert reasons == {"or 43": 29, "earlier row": 107, "frame id": 2}
    assert any("(R241011)" in each.name for each in found.rejections)
    assert found.doubts and all("distance 2" in each for each in found.doubts)
    assert all(0.5 < facts.get("distance", 1) < 7 for _, facts in found.frames.values())
    with pytest.raises(UserError, match=r"138 rows are damaged, from S1\.csv line 101"):
        LAYOUTS["charlotte"].list(reference / "data/charlotte", None)


def test_real_pts_files(reference, tmp_path):
    outcome = curate("rgb", reference / "data/pts_faces", tmp_path / "data", split="test")
    assert (outcome.added, outcome.rejections) == ({"test": 3}, [])
    np.testing.assert_allclose(
        Faces(tmp_path / "data", "rgb", "test").points(1)[68][0], [356.417253, 307.455774]
    )


@pytest.mark.parametrize(
    "content",
    [
        b"version: 1\nn_points:  2\n{\n2.5 3\n4 5\n}",
        "version: 1\r\nn_points: 2\r\n{\r\n\t2,5\t3\r\n\r\n4 5 \r\n}\r\n".encode("utf-8-sig"),
        "2.5,3\n4, 5".encode("utf-16"),
    ],
)
def test_points_as_people_save_them(content):
    assert decode_points(content, "a.PTS").tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize("content", [b"", b"n_points: 3\n1 2\n3 4", b"1,5,2,5\n1 2", b"1 nan\n2 3"])
def test_unclear_points_are_refused(content):
    with pytest.raises(UserError):
        decode_points(content, "a.pts")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda a: a.astype(">f4")]
)
def test_the_pickle_of_dense_points_is_read_without_numpy(tmp_path, protocol, layout):
    points = np.random.default_rng(0).random((478, 3))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"1.png": layout(points)}, protocol))
    np.testing.assert_allclose(
        DenseLabels(tmp_path / "a.pkl").of("/x/1.png"), points[:, :2], atol=1e-6
    )


def test_pickled_code_is_not_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content, cause in (
        ({"a": Maker()}, "would run"),
        ({"a": np.array([None])}, "type O"),
        ([], "not a table"),
    ):
        (tmp_path / "a.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(UserError, match=cause):
            DenseLabels(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()


@given(st.floats(0.15, 2), st.floats(-3, 3))
def test_a_warped_spot_lands_where_its_point_does(scale, angle):
    ys, xs = np.indices((200, 260))
    spot = np.exp(-((xs - 140.3) ** 2 + (ys - 90.6) ** 2) / 150).astype(np.float32)
    linear = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = np.c_[linear, (80.2, 70.7) - linear @ (140.3, 90.6)]
    result = warp(spot, matrix, (150, 170))
    centre = [(axis * result).sum() / result.sum() for axis in np.indices(result.shape)[::-1]]
    np.testing.assert_allclose(centre, moved(np.array([140.3, 90.6]), matrix), atol=0.06)
