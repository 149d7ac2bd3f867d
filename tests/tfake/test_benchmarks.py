"""Scoring landmarks, and adapting them to a benchmark's convention."""

import json

import numpy as np
import pytest
from PIL import Image

from dataset_curation.addition import Target
from dataset_curation.errors import UserError
from dataset_curation.faces.curate import curate_faces
from dataset_curation.shards.faces import Faces
from dataset_curation.tables import write_rows
from tests.support import metrics, read_csv, train_faces, write_charlotte
from tfake import Adapter
from tfake.evaluation.errors import nme_by_box, nme_by_eyes
from tfake.evaluation.landmarks import Record, rejection_curve
from tfake.evaluation.predictions import Predictions


def scores(cli, *words):
    status, out, err = cli("evaluate", *words, "--json")
    assert status == 0, err
    return {(row["style"], row["subset"]): row for row in json.loads(out)}


def write_pts(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{x + 1} {y + 1}\n" for x, y in points))


@pytest.fixture(scope="module")
def charlotte(tmp_path_factory):
    folder = tmp_path_factory.mktemp("charlotte")
    write_charlotte(folder / "raw", 80)
    curate_faces("charlotte", folder / "raw", Target(folder / "data", "charlotte"), map)
    return folder / "data"


def test_both_normalizations_of_the_error():
    truth = np.zeros((68, 2))
    truth[[0, 36, 45]] = (100, 60), (10, 0), (50, 0)
    off = truth + np.array([3, 4])
    assert (nme_by_box(off, truth), nme_by_eyes(off, truth)) == pytest.approx((5 / 80, 5 / 40))
    assert nme_by_box(np.r_[off, [(999, 999)] * 2], truth) == pytest.approx(5 / 80)


def test_the_curve_rejects_the_most_doubtful_first():
    records = [Record("s", "", (), True, True, d, e) for d, e in ((3, 0.6), (1, 0.1), (2, 0.2))]
    curve = rejection_curve([*records, Record("s", "", (), False)])
    np.testing.assert_allclose(curve, [(1, 0.75, 0.1), (2, 0.5, 0.15), (3, 0.25, 0.3)])


def test_a_model_is_scored_on_faces_and_textures(cli, faces, landmarker, tmp_path):
    table = scores(cli, faces, "--model", landmarker, "--placements", 2, "--out", tmp_path)
    camera = table["camera", "full"]
    assert camera["n"] == 20 and camera["found"] >= 0.8 and camera["nme_box"] < 0.1
    assert table["textures", "no face"]["rejected"] >= 0.75
    assert len(read_csv(tmp_path / "images.csv")) == 48
    assert all(Image.open(tmp_path / name).width > 300 for name in ("sheet.png", "rejection.png"))


@pytest.mark.parametrize("form", ["pts", "csv", "versions"])
def test_another_tools_predictions(cli, faces, tmp_path, form):
    rows, path = [], tmp_path / ("found.csv" if form == "csv" else "found")
    for face in list(Faces(faces, "camera", "test"))[2:]:
        truth = face.points[70]
        points = truth[:68] + np.array([0.03, 0.04]) * np.ptp(truth[:68], axis=0).mean()
        if form == "versions":
            write_pts(path / f"{face.name}~1.pts", points + 7)
            write_pts(path / f"{face.name}~3.pts", points - 7)
        elif form == "pts":
            write_pts(path / "deep" / f"{face.name}.pts", points)
        cells = {
            f"{axis}{n}": value
            for n, point in enumerate(points)
            for axis, value in zip("xy", point, strict=True)
        }
        rows.append({"file": f"C:\\frames\\{face.name}.png", **cells})
    if form == "csv":
        write_rows(path, rows)
    row = scores(cli, faces, "--predictions", path, "--style", "camera")["camera", "full"]
    assert "choose with --style" in cli("evaluate", faces, "--predictions", path)[2]
    assert (row["nme_box"], row["failure_rate"]) == pytest.approx((0.05, 0.2), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "file,x0,y0,x1,y1\na,0.2,0.3,0.7,0.8", "not fractions"),
        ("a.csv", "file,x0,y0,x1\na,2,3,70", "needs a column 'y1'"),
        ("a.csv", "file,x0,y0,x1,y1,x3,y3\na,2,3,70,80,9,9", "needs a column 'x2'"),
        ("a.csv", "file,x1,y1,x2,y2\na,2,3,70,80", "needs a column 'x0'"),
        ("a.json", '[{"file": "a", "faces": [{"doubt": NaN, "points": [[1, 2]]}]}]', "is nan"),
    ],
)
def test_predictions_that_would_be_misread(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=cause):
        Predictions(tmp_path / name)


def test_a_predictions_name_may_have_its_accents_apart(tmp_path):
    faces = [{"doubt": None, "points": [[1, 2], [30, 40]]}]
    (tmp_path / "a.json").write_text(json.dumps([{"file": "Jose\u0301.png", "faces": faces}]))
    (face,) = Predictions(tmp_path / "a.json").of({"source": "José.png", "name": "José"})
    assert face.box == (1, 2, 30, 40)


@pytest.mark.parametrize(
    "words",
    [
        ("--predictions", "a.csv", "--strategy", "whole"),
        ("--model", __file__, "--seed", 1),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(cli, words):
    assert f"{words[2]} does not apply" in cli("evaluate", "data", *words)[2]


def test_our_own_files_score_as_the_model_does(cli, faces, raw, landmarker, tmp_path):
    units = "--unit", "celsius", "--scale", 20 / 65535, "--offset", 20
    assert (
        cli("landmarks", landmarker, raw / "camera", "--out", tmp_path, "--no-overlays", *units)[0]
        == 0
    )
    expected = scores(cli, faces, "--model", landmarker, "--style", "camera")["camera", "full"]
    for path in (tmp_path, tmp_path / "landmarks.csv"):
        row = scores(cli, faces, "--predictions", path, "--style", "camera")["camera", "full"]
        assert row == pytest.approx(expected, abs=1e-3)


def test_an_adapter_learns_charlottes_two_conventions(cli, charlotte, landmarker, tmp_path):
    assert "--adapter" in cli("evaluate", charlotte, "--model", landmarker)[2]
    plain = scores(cli, charlotte, "--model", landmarker)
    assert [plain["charlotte", s]["nme_box"] is None for s in ("front", "side", "full")] == [
        False,
        True,
        True,
    ]
    options = f"landmarker={landmarker}", "steps=500", "log_every=100", "augment.rotation=15"
    adapter = train_faces("adapter", charlotte, tmp_path / "run", *options)
    network = Adapter.from_pretrained(adapter)
    assert "val/nme" in metrics(tmp_path / "run")[-1]
    assert network.description.targets == [73, 43]
    assert sum(hasattr(layer, "weight") for layer in network.layers) == 5

    both = charlotte, "--model", landmarker, "--adapter", adapter
    table = scores(cli, *both)
    counts = {subset: row["n"] for (_, subset), row in table.items()}
    assert (
        counts["full"] == counts["high"] + counts["low"] == counts["front"] + counts["side"] == 40
    )
    assert (
        table["charlotte", "front"]["nme_box"] < 0.1
        and table["charlotte", "side"]["nme_box"] < 0.12
    )
    assert table["charlotte", "side"]["nme_eyes"] is None
    status, out, err = cli("evaluate", *both, "--split", "train", "--json")
    left_out = len(network.description.trained_on)
    assert (status, json.loads(out)[0]["n"], f"Left out {left_out}" in err) == (
        0,
        40 - left_out,
        True,
    )

    frames = charlotte.parent / "raw/S1/R110.tiff", "--out", tmp_path / "out", "--adapter", adapter
    assert "73 or 43" in cli("landmarks", landmarker, *frames)[2]
    assert cli("landmarks", landmarker, *frames, "--points", 73)[0] == 0
    assert "x72" in read_csv(tmp_path / "out/landmarks.csv")[0]


def test_an_adapter_between_two_labellings(raw, tmp_path):
    sparse = {p.name[:6]: np.loadtxt(p) for p in (raw / "rgb").glob("*_ldmks.txt")}
    np.savez(
        tmp_path / "five.npz",
        **{f"{k}.png": (v[[68, 69, 30, 48, 54]] + 0.5) / 128 for k, v in sparse.items()},
    )
    curate_faces(
        "rgb",
        raw / "rgb",
        Target(tmp_path / "data", "a"),
        map,
        split="train",
        dense=tmp_path / "five.npz",
    )
    run = train_faces(
        "adapter",
        tmp_path / "data",
        tmp_path / "run",
        "source=5",
        "steps=400",
        "augment.rotation=10",
    )
    truth = sparse["000003"] * 3 + 100
    assert nme_by_box(Adapter.from_pretrained(run).adapt(truth[[68, 69, 30, 48, 54]]), truth) < 0.06


def test_the_stack_for_rgb_landmarkers(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.repeat([[10.0, 30.0, 50.0]] * 8, 60, axis=1))
    assert (
        cli("preprocess", tmp_path / "a.npy", "--unit", "celsius", "--out", tmp_path / "out")[0]
        == 0
    )
    first, second, inverse, _ = (
        np.array(Image.open(tmp_path / f"out/a~{n}.png"))[0, :, 0] for n in (1, 2, 3, 4)
    )
    assert first[[0, 90, 179]].tolist() == [0, 102, 255]
    assert 102 < first[62] < second[62]
    np.testing.assert_array_equal(inverse, 255 - first)


def test_the_mean_shape_of_real_faces_scores_as_known(reference):
    points = np.stack(
        [np.loadtxt(p) for p in sorted((reference / "data/facesynthetics").glob("*.txt"))]
    )
    errors = [nme_by_box(points[:56].mean(0), truth) for truth in points[64:]]
    assert np.mean(errors) == pytest.approx(0.28, abs=0.015)
