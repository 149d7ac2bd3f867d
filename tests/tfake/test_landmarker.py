import json
import math

import cv2
import numpy as np
import pytest
import tifffile
import timm
import torch
from PIL import ExifTags, Image

from dataset_curation.addition import Target
from dataset_curation.errors import UserError
from dataset_curation.faces.curate import curate_faces
from dataset_curation.images.geometry import moved, scaling, warp
from tests.support import FLOAT32, add_faces, metrics, read_csv, train_faces
from tfake import Face, Landmarker, search
from tfake.demo.files import write_faces
from tfake.demo.portraits import draw_portrait
from tfake.demo.rooms import RoomResponse
from tfake.evaluation.errors import face_at, nme_by_box
from tfake.frames import as_frame
from tfake.models.landmarks import LandmarkerDescription, LandmarkShape
from tfake.tracking import Tracks

ROOM = 22.0
# The NME by box of a face that is found well enough, for a network that has learnt for a minute.
# Points that ignored the pose would score about 0.2.
FAIR = 0.13


def person(number=900, size=128):
    random = np.random.default_rng(number)
    portrait = draw_portrait(number, random, size, turn=15)
    return portrait.celsius(RoomResponse.of_table_5().mean, ROOM, random), portrait.points


def scene(*placed, shape=(256, 320)):
    """A frame with people, each given as number, zoom, left and top, and their points."""
    frame, truths = np.zeros(shape, np.float32), []
    for number, zoom, left, top in placed:
        celsius, points = person(number)
        matrix = scaling(zoom, (-left / zoom, -top / zoom))
        frame = np.maximum(frame, warp(celsius - ROOM, matrix, shape))
        truths.append(moved(points, matrix))
    return frame + ROOM, truths


def test_every_kind_of_input_gives_the_face(find, tmp_path):
    celsius, truth = person()
    eight = cv2.normalize(celsius, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    counts = ((celsius + 273.15) * 100).astype(np.uint16)
    Image.fromarray(counts).save(tmp_path / "counts.tif")
    gray = np.dstack([eight] * 3)
    inputs = [celsius, counts, eight, gray, Image.fromarray(eight), Image.fromarray(counts)]
    inputs += [torch.from_numpy(celsius)[None], celsius.astype(float) / 40, tmp_path / "counts.tif"]
    (expected,) = find(celsius, unit="celsius")
    assert nme_by_box(expected.points, truth) < FAIR
    for image in inputs:
        (face,) = find(image)
        np.testing.assert_allclose(face.points, expected.points, atol=1)
    np.testing.assert_allclose(
        find(celsius * 1.8 + 32, unit="fahrenheit")[0].points, expected.points, atol=0.01
    )
    portrait = draw_portrait(900, np.random.default_rng(900), turn=15)
    assert nme_by_box(find(portrait.rgb, threshold=math.inf)[0].points, truth) < FAIR


def test_an_image_in_memory_keeps_its_mask_and_orientation(tmp_path):
    counts = np.arange(1000, 1012, dtype=np.uint16).reshape(3, 4)
    masked = as_frame(np.ma.masked_greater(counts, 1009)).values
    np.testing.assert_array_equal(masked, np.where(counts > 1009, np.nan, counts))
    halves = torch.arange(12, dtype=torch.bfloat16).view(3, 4).requires_grad_()
    np.testing.assert_array_equal(as_frame(halves).values, counts - 1000)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(counts)).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as opened:
        for image in (tmp_path / "a.png", opened):
            np.testing.assert_array_equal(as_frame(image).values, counts)


def test_only_the_search_has_a_smallest_face(cli, tmp_path):
    options = "--strategy", "whole", "--min-face", 30, "--out", tmp_path
    assert "--min-face does not apply" in cli("landmarks", "model", "a.png", *options)[2]


def test_points_box_and_uncertainty_are_in_pixels(find):
    (small,), (large,) = (find(person(size=size)[0]) for size in (128, 512))
    np.testing.assert_allclose(moved(small.points, scaling(4)), large.points, atol=12)
    assert np.median(large.uncertainty / small.uncertainty) == pytest.approx(4, rel=0.3)
    assert large.box == pytest.approx((*large.points.min(0), *large.points.max(0)))
    errors = np.linalg.norm(large.points - person(size=512)[1], axis=1)
    assert 0.3 < np.median(errors / large.uncertainty) < 3


def test_several_faces_of_different_sizes(find):
    frame, truths = scene((901, 0.5, 10, 10), (902, 1.6, 120, 40), (903, 0.8, 10, 130))
    found = find(frame, unit="celsius")
    assert len(found) == 3
    assert all(nme_by_box(face_at(found, truth).points, truth) < FAIR for truth in truths)


def test_a_frame_of_70_by_60(find):
    frame, (truth,) = scene((904, 0.5, 3, 0), shape=(60, 70))
    assert nme_by_box(find(frame)[0].points, truth) < FAIR


@pytest.mark.parametrize("strategy", ["whole", "refine", "sliding"])
def test_the_papers_strategies(find, strategy):
    frame, (truth,) = scene((905, 2, 20, 0))
    assert nme_by_box(find(frame, strategy, threshold=math.inf)[0].points, truth) < FAIR


def test_the_sliding_windows_are_the_papers():
    windows = search.sliding(512, 640)
    assert np.unique(windows[:, 2]) == pytest.approx([224, 224 / 0.75, 224 / 0.75**2, 512])
    xs = np.unique(windows[windows[:, 2] == 224, 0])
    assert (xs[0], xs[-1]) == pytest.approx((111.5, 527.5))
    assert 19 < np.diff(xs).max() <= 20
    assert len(search.coarse(512, 640, 640 / 11)) < len(windows) / 20


def test_a_grid_search_survives_a_network_that_shrinks_faces():
    class Shrinking(torch.nn.Module):
        """Marks 0.7 of the warm square in view, and is the less sure the fuller the window."""

        description = LandmarkerDescription(shape=LandmarkShape(points=2), size=64, threshold=0.01)
        device = torch.device("cpu")

        def locate(self, windows):
            warm = windows[:, 0]
            area, line = warm.mean((1, 2)), (torch.arange(64) + 0.5) / 64
            centre = torch.stack([(warm * w).mean((1, 2)) for w in (line, line[:, None])], 1)
            centre, half = centre / area.clamp(min=1e-6)[:, None], 0.35 * area.sqrt()[:, None]
            doubt = 1e-3 + (area - 0.15).square()
            return torch.stack([centre - half, centre + half], 1), doubt[:, None].expand(-1, 2)

    frame = np.zeros((512, 640), np.uint8)
    frame[200:300, 400:500] = 255
    (face,) = Landmarker(Shrinking())(frame)
    assert face.box == pytest.approx((415, 215, 485, 285), abs=10)


def test_no_face_gives_no_face(find):
    mug = cv2.rectangle(np.full((200, 260), ROOM, np.float32), (90, 60), (150, 140), 65, cv2.FILLED)
    noise = np.random.default_rng(0).normal(ROOM, 0.1, (200, 260))
    blanks = (
        np.zeros((64, 64), np.uint8),
        np.full((64, 64), np.nan),
        np.ones((1, 1)),
        np.eye(2),
        noise[:1],
    )
    for image in (mug, cv2.circle(mug.copy(), (160, 100), 22, 50, 6), noise, *blanks):
        assert find(image) == []


def test_dead_pixels_change_little(find):
    celsius, _ = person()
    damaged, random = celsius.copy(), np.random.default_rng(0)
    damaged[random.random(celsius.shape) < 0.02] = np.nan
    damaged[3, 5], damaged[9, 9], damaged[:10, -10:] = 900, np.inf, np.nan
    np.testing.assert_allclose(find(damaged)[0].points, find(celsius)[0].points, atol=1.5)


def test_half_a_face_is_absent_or_doubted(find):
    celsius, truth = person()
    (whole,) = find(celsius)
    for face in find(celsius[:, : round(truth[30, 0]) + 4], threshold=math.inf):
        assert face.uncertainty[9:17].mean() > 1.5 * whole.uncertainty[9:17].mean()


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (None, {}, "path or an array"),
        (np.zeros((0, 4)), {}, "path or an array"),
        (np.zeros((5, 9, 9)), {}, "an image is"),
        ("absent.png", {}, "absent.png"),
        (np.eye(9), {"strategy": "fast"}, "strategy must be"),
        (np.eye(9), {"unit": "rankine"}, "unit"),
        (np.eye(9), {"min_face": 0}, "min_face"),
        (np.eye(9), {"threshold": math.nan}, "threshold"),
    ],
)
def test_bad_arguments(find, image, options, cause):
    with pytest.raises(UserError, match=cause):
        find(image, **options)


def test_tracks_keep_their_numbers_as_people_come_and_go(find):
    def frames():
        for n in range(24):
            people = [(901, 1, 5 + 2 * n, 10), *([(902, 0.8, 200, 130 - n)] if n > 4 else [])]
            yield scene(*people[n > 17 :])

    shown = list(frames())
    tracked = list(find.track((frame for frame, _ in shown), unit="celsius"))
    assert [[face.track for face in tracked[n]] for n in (0, 4, 11, 17, 19, 23)] == [
        [0],
        [0],
        [0, 1],
        [0, 1],
        [1],
        [1],
    ]
    assert (
        max(
            nme_by_box(found[0].points, truths[0])
            for found, (_, truths) in zip(tracked, shown, strict=True)
        )
        < FAIR
    )


def test_smoothing_damps_jitter_and_follows_a_move():
    random, truth, tracks = np.random.default_rng(0), person()[1], Tracks(smooth=True)
    noisy = [truth + random.normal(0, 0.5, truth.shape) for _ in range(40)]
    smooth = [tracks.update([Face(points, np.full(70, 1.5), 0)])[0].points for points in noisy]
    assert np.std(smooth - truth) < 0.6 * np.std(noisy - truth)
    (face,) = tracks.update([Face(truth + 10, np.full(70, 1.5), 0)])
    np.testing.assert_allclose(face.points, truth + 10, atol=0.1)


def test_the_command_writes_json_csv_and_overlays(cli, landmarker, find, tmp_path):
    source, out = tmp_path / "in", tmp_path / "in/out"
    source.mkdir()
    celsius, _ = person()
    np.save(source / "=1+1.npy", celsius)
    np.save(source / "wall.npy", np.full((40, 40), ROOM))
    tifffile.imwrite(source / "film.tif", np.stack([celsius[:127]] * 5))
    (source / "broken.png").write_text("no")
    for _ in range(2):  # The second call must not read the first one's results.
        status, text, err = cli("landmarks", landmarker, source, "--out", out)
        assert (status, "6 faces in 7 frames" in text, "broken.png" in err) == (0, True, True)
    entries = {
        (e["file"], e["frame"]): e["faces"]
        for e in json.loads((out / "landmarks.json").read_text())
    }
    np.testing.assert_allclose(
        entries["=1+1.npy", 0][0]["points"], find(celsius)[0].points, atol=0.01
    )
    assert entries["wall.npy", 0] == [] and entries["film.tif", 4][0]["face"] == 0
    row = read_csv(out / "landmarks.csv")[0]
    assert (row["file"], float(row["y69"])) == (
        "'=1+1.npy",
        entries["=1+1.npy", 0][0]["points"][69][1],
    )
    assert {p.name for p in (out / "overlays").iterdir()} == {
        "=1+1.npy.png",
        "wall.npy.png",
        "film.tif.mp4",
    }
    assert cli("landmarks", landmarker, source / "broken.png", "--out", out)[0] == 2
    assert len(json.loads((out / "landmarks.json").read_text())) == 7


@pytest.mark.parametrize(("points", "prefix"), [(70, "module."), (478, "")])
def test_the_authors_files_load_strictly(tmp_path, points, prefix):
    torch.manual_seed(0)
    theirs = torch.nn.Module()
    theirs.feature_network = timm.create_model("mobilenetv2_100", num_classes=0)
    theirs.fc = torch.nn.Linear(1280, 3 * points)
    theirs.feature_network(torch.randn(4, 3, 64, 64))
    theirs.fc.bias.data.uniform_(0.3, 0.7)
    theirs.fc.weight.data /= 20
    state = {prefix + name: tensor for name, tensor in theirs.eval().state_dict().items()}
    torch.save(state, tmp_path / "weights.pt")
    gray = cv2.resize(
        np.random.default_rng(0).integers(0, 2, (8, 8), np.uint8) * 255, (224, 224), interpolation=0
    )
    (face,) = Landmarker.from_pretrained(tmp_path / "weights.pt")(gray, "whole", threshold=math.inf)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        raw = theirs.fc(
            theirs.feature_network((torch.from_numpy(gray)[None, None] / 255 - mean) / deviation)
        )
    expected = torch.nn.functional.leaky_relu(raw).view(points, 3).numpy()
    np.testing.assert_allclose(face.points, expected[:, :2] * 224 - 0.5, atol=0.01)
    np.testing.assert_allclose(face.uncertainty, expected[:, 2] ** 0.5 * 224, rtol=1e-3)

    del state[f"{prefix}feature_network.bn1.weight"]
    for content, cause in (
        (state, "bn1.weight' is absent"),
        ({"a": Face}, "more than plain tensors"),
    ):
        torch.save(content, tmp_path / "weights.pt")
        with pytest.raises(UserError, match=cause):
            Landmarker.from_pretrained(tmp_path / "weights.pt")


@pytest.mark.slow
def test_onnx_gives_the_same_points(cli, landmarker, find, tmp_path):
    import onnxruntime

    assert cli("export", landmarker, "--out", tmp_path / "a.onnx")[0] == 0
    assert b"site-packages" not in (tmp_path / "a.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    windows = torch.rand(3, 3, 48, 48) / 2
    for ours, theirs in zip(
        find.network.locate(windows), session.run(None, {"windows": windows.numpy()}), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    described = json.loads(session.get_modelmeta().custom_metadata_map["thermalgen"])
    assert described["threshold"] == find.description.threshold


def test_pretraining_then_fine_tuning_with_the_papers_head(synthesized, tmp_path):
    paper = "model.head=pooled", "model.colour=true", "augment.framed=0", "steps=30", FLOAT32
    first = train_faces("landmarker", synthesized, tmp_path / "rgb", *paper, "thermal=0")
    second = train_faces("landmarker", synthesized, tmp_path / "both", *paper, f"init_from={first}")
    mixes = [
        json.loads((each.parent / "run.json").read_text())["inputs"]["the mix of styles"]
        for each in (first, second)
    ]
    assert mixes[0] == "portraits 0.900, textures 0.060, simulated objects 0.040"
    assert mixes[1].startswith("camera 0.180, portraits 0.540, thermalized 0.180")
    losses = [row["nll"] for row in metrics(tmp_path / "rgb") if "nll" in row]
    assert np.mean(losses[-10:]) < np.mean(losses[:3])
    tuned = Landmarker.from_pretrained(second)
    assert "non-commercial" in tuned.description.terms[0]
    assert tuned(person()[0], threshold=math.inf)[0].points.shape == (70, 2)
    for options, cause in (
        (["model.points=478"], "478 points"),
        ([f"init_from={first}"], "has shape"),
        (["mix.lab=1"], "holds pairs"),
    ):
        with pytest.raises(UserError, match=cause):
            train_faces("landmarker", synthesized, tmp_path / "bad", *options)


def test_a_style_with_only_a_val_split_is_validated_on(tmp_path):
    raw = add_faces(tmp_path / "data", (4, 1, 0))
    write_faces(None, raw / "own", [70, 71])
    curate_faces("thermal", raw / "own", Target(tmp_path / "data", "own"), map, split="val")
    train_faces("landmarker", tmp_path / "data", tmp_path / "run", "steps=1")
    assert "val/own/nme" in metrics(tmp_path / "run")[-1]


def test_the_threshold_is_calibrated_and_stored(landmarker, thermalizer, find, tmp_path):
    last = metrics(landmarker.parent)[-1]
    assert last["val/camera/found"] > 0.8 and last["val/rejected"] > 0.9
    assert find.description.threshold != 6e-4
    find.save_pretrained(tmp_path)
    assert Landmarker.from_pretrained(tmp_path).description == find.description
    with pytest.raises(UserError, match="is a thermalizer, not a landmarker"):
        Landmarker.from_pretrained(thermalizer)
