"""The commands that normalize, recognize and read temperatures."""

import json
import shutil
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.tables import write_rows
from tests.support import read_csv
from tests.tfake.doc_inputs import RESPONSE, draw_sitting, write_study
from tfake import Face
from tfake.ambient import Maximin, align, maximin
from tfake.ambient.metadata import Metadata
from tfake.ambient.readings import REGIONS, normalize_readings, read_regions
from tfake.ambient.rooms import Rooms
from tfake.ambient.tables import run_tables
from tfake.demo.rooms import PARTS
from tfake.demo.study import simulate_study
from tfake.jobs.finding import Seen
from tfake.jobs.temperatures import write_temperatures

CELSIUS = "--unit", "celsius"
# Forehead, cheek, eye, nose, mouth and chin.
WARMTH = np.array([35, 33, 36, 30, 34.5, 34])


def sitting(person=0, room=22.0, parts=WARMTH, size=192):
    celsius, points = draw_sitting(person, room, parts, size, 0)
    return celsius, Face(points, np.full(70, 0.5), 0.0)


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    write_study(folder, people=8)
    return folder


def recognized(cli, *words):
    status, out, err = cli("recognize", *words, "--json")
    assert status == 0, err
    return json.loads(out)


def test_normalizing_helps_recognition_across_rooms(cli, people, tmp_path):
    common = (
        "--gallery",
        people / "gallery",
        "--probe",
        people / "probe",
        "--metadata",
        people / "rooms.csv",
        *CELSIUS,
    )
    plain = recognized(cli, *common, "--features", "pca")
    line = recognized(
        cli,
        *common,
        "--features",
        "pca",
        "--normalize",
        "linear",
        "--fit",
        people / "others",
        "--out",
        tmp_path,
    )
    assert (line["known"], line["unknown"], len(line["cmc"]), line["cmc"][-1]) == (16, 4, 8, 1)
    assert plain["rank1"] < 0.5 < 0.9 < line["rank1"]
    assert (
        sum(row["subject"] == row["match"] for row in read_csv(tmp_path / "matches.csv"))
        == 16 * line["rank1"]
    )
    assert Image.open(tmp_path / "cmc.png").width > 300
    assert recognized(cli, *common, "--normalize", "maximin", "--perfusion")["rank1"] > 0.6
    assert "single ambient" in cli("recognize", *common, "--normalize", "linear")[2]
    assert (
        "also learnt from"
        in cli("recognize", *common, "--normalize", "linear", "--fit", people / "probe")[2]
    )
    strangers = recognized(
        cli, "--gallery", people / "gallery", "--probe", people / "others", *CELSIUS
    )
    assert (strangers["rank1"], strangers["unknown"]) == (None, 12) and strangers[
        "unknown_rejected"
    ] > 0.5


def test_normalize_fits_saves_and_applies(cli, people, tmp_path):
    common = "--metadata", people / "rooms.csv", *CELSIUS
    assert (
        cli("normalize", people / "probe", "--reference", 24, "--out", tmp_path / "a", *common)[0]
        == 0
    )
    source = np.load(people / "probe/p3/1.npy")
    expected = np.where(source, maximin(source, 26, 24), np.nan)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "a/faces/p3/1.tif"), expected, atol=1e-4)

    assert (
        cli(
            "normalize",
            people / "others",
            "--method",
            "polynomial",
            "--out",
            tmp_path / "a",
            *common,
        )[0]
        == 0
    )
    assert (
        len(list((tmp_path / "a").rglob("*.tif"))) == len(read_csv(tmp_path / "a/faces.csv")) == 12
    )
    saved = "--normalizer", tmp_path / "a/normalizer.safetensors"
    assert (
        "to 23 °C"
        in cli("normalize", people / "probe", *saved, "--out", tmp_path / "b", *common)[1]
    )
    cold, warm = (np.nanmean(tifffile.imread(tmp_path / f"b/faces/p3/{n}.tif")) for n in (0, 1))
    assert abs(cold - warm) < 0.1
    assert (
        "--reference does not apply"
        in cli(
            "normalize",
            people / "probe",
            *saved,
            "--reference",
            22,
            "--out",
            tmp_path / "b",
            *common,
        )[2]
    )


def test_a_cameras_file_names_are_not_one_subject(cli, people, tmp_path):
    (tmp_path / "in").mkdir()
    rows = []
    for number, (subject, visit, room) in enumerate(
        (subject, visit, room) for subject in ("p20", "p21") for visit, room in ((0, 21), (2, 26))
    ):
        shutil.copy(people / f"others/{subject}/{visit}.npy", tmp_path / f"in/IR_{number}.npy")
        rows.append({"file": f"IR_{number}", "ambient": room, "subject": subject})
    words = "normalize", tmp_path / "in", "--metadata", tmp_path / "rooms.csv", *CELSIUS
    words += "--out", tmp_path / "out", "--method"
    write_rows(tmp_path / "rooms.csv", [{k: row[k] for k in ("file", "ambient")} for row in rows])
    assert "all file names begin with 'IR'" in cli(*words, "linear")[2]
    assert cli(*words, "maximin")[0] == 0
    write_rows(tmp_path / "rooms.csv", rows)
    assert cli(*words, "linear")[0] == 0


def test_rooms_are_checked_before_any_frame_is_read(cli, people, tmp_path):
    words = "temperatures", "no-model", people / "probe", "--out", tmp_path / "out", *CELSIUS
    assert "looks like kelvin" in cli(*words, "--ambient", 22, "--reference", 297)[2]
    (tmp_path / "t.csv").write_text("file,subject,warmth\np0/0.npy,a,26\n")
    misnamed = "--ambient", 22, "--metadata", tmp_path / "t.csv"
    assert "needs a column 'ambient'" in cli(*words, *misnamed)[2]


def test_a_background_of_zero_is_background_in_any_unit(cli, people, tmp_path):
    source = np.load(people / "probe/p3/1.npy")
    Image.fromarray(np.where(source, (source + 273.15) * 100, 0).round().astype(np.uint16)).save(
        tmp_path / "a.png"
    )
    options = "--unit", "kelvin", "--scale", 0.01, "--ambient", 26, "--reference", 24
    assert cli("normalize", tmp_path / "a.png", *options, "--out", tmp_path / "out")[0] == 0
    expected = np.where(source, maximin(source, 26, 24), np.nan)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out/faces/a.tif"), expected, atol=0.02)


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda face: (face * 7).astype(np.uint8), ["--ambient", 22], "not radiometric"),
        (lambda face: face.astype(np.uint8), [*CELSIUS, "--ambient", 22], "not radiometric"),
        (lambda face: face, ["--ambient", 22], "give --unit"),
        (lambda face: face, [*CELSIUS, "--ambient", 22], "as --reference"),
        (lambda face: face, CELSIUS, "is missing"),
        (lambda face: face, [*CELSIUS, "--ambient", 71], "Fahrenheit"),
        (lambda face: face, [*CELSIUS, "--ambient", "background"], "no background"),
        (lambda face: (face > 0) * (face + 273.15), [*CELSIUS, "--ambient", 22], "kelvin"),
        (lambda face: (face > 0) * 33.0, [*CELSIUS, "--ambient", 22], "flat"),
        (lambda face: face.T, [*CELSIUS, "--ambient", 22], "--model"),
        (lambda _: sitting()[0], [*CELSIUS, "--ambient", 22], "mostly background"),
    ],
)
def test_normalize_names_the_cause(cli, people, tmp_path, make, options, cause):
    np.save(tmp_path / "a.npy", make(np.load(people / "probe/p0/0.npy")))
    status, _, err = cli("normalize", tmp_path / "a.npy", "--out", tmp_path / "out", *options)
    assert (status, cause in err, err.count("\n")) == (2, True, 1), err


@pytest.mark.parametrize(
    "name", ["a.tif", "A.TIF", "a", "S1/a.tif", r"C:\study\S1\a.tif", "../x/S1/a.tif", "./S1/a"]
)
def test_a_row_finds_its_file(tmp_path, name):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/t.csv").write_text(
        f"Path;Subject;Room temp. °C\n{name};007;21,5\nS2/a.tif;8;30\n"
    )
    table = Metadata(tmp_path / "tables/t.csv")
    assert (table.subject(tmp_path / "x/S1/a.tif"), table.ambient(tmp_path / "x/S1/a.tif")) == (
        "007",
        21.5,
    )
    assert (table.ambient(tmp_path / "S2/a.tif"), table.ambient(tmp_path / "b.tif")) == (30, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,subject,Ambient °F\na,x,45", "not in Celsius"),
        ("file,ambient\na,295.2", "line 2 ambient temperature is 295.2, which looks like kelvin"),
        ("file,ambient\na,21\na,22", "lines 2 and 3 disagree"),
        ("file,warmth\na,21", "needs a column 'ambient'"),
        ("file,ambient\nb,21", "none of the images"),
    ],
)
def test_a_table_that_is_unclear(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        table = Metadata(tmp_path / "t.csv")
        table.check_covers([tmp_path / "a.tif"])
        table.ambient(tmp_path / "a.tif")


def test_where_the_ambient_comes_from(tmp_path):
    def frame(tag):
        return ThermalImage(sitting(room=23.0)[0], "celsius", ambient=tag)

    assert Rooms().of(tmp_path, frame(22.5)) == (22.5, "tags")
    assert Rooms(25.0).of(tmp_path, frame(22.5)) == (25, "option")
    assert Rooms().of(tmp_path, frame(None)) == Rooms().of(tmp_path, frame(20.0)) == (None, None)
    assert Rooms("tags").of(tmp_path, frame(20.0)) == (20, "tags")
    assert Rooms("background").of(tmp_path, frame(None)) == (
        pytest.approx(23, abs=0.1),
        "estimated from the background",
    )


def test_regions_read_their_own_temperatures():
    readings = read_regions(*sitting())
    assert not readings.empty
    for name, value in readings.celsius.items():
        (part,) = (n for n, part in enumerate(PARTS) if part in name)
        assert value == pytest.approx(WARMTH[part], abs=0.8), name


def test_a_region_that_cannot_be_read_is_left_empty():
    celsius, face = sitting()
    rows, points = np.indices(celsius.shape)[0], face.points
    glasses = np.where(abs(rows - points[39, 1]) < 8, 23, celsius)
    assert read_regions(glasses, face).empty == dict.fromkeys(
        ["left_eye_corner", "right_eye_corner"], "covered"
    )
    masked = np.where(rows > points[28, 1], celsius - 4, celsius)
    assert set(read_regions(masked, face).celsius) == {
        "forehead",
        "left_eye_corner",
        "right_eye_corner",
    }
    assert "outside" in read_regions(celsius[: int(points[51, 1])], face).empty["mouth"]
    assert read_regions(*sitting(size=48)).empty["left_eye_corner"] == "too small"
    unsure = Face(points, np.where(np.arange(70) == 30, 20, 0.5), 0.0)
    assert read_regions(celsius, unsure).empty == {"nose": "too uncertain"}
    turned = points.copy()
    turned[:4, 0] = points[28, 0] - 5
    assert (
        read_regions(celsius, Face(turned, face.uncertainty, 0)).empty["left_cheek"]
        == "turned away"
    )


def test_normalized_readings_follow_maximin():
    celsius, face = sitting()
    readings = read_regions(celsius, face)
    moved = normalize_readings(readings, celsius, face, Maximin(24), 22)
    change = {name: moved[name] - value for name, value in readings.celsius.items()}
    assert (
        2
        > change["nose"]
        > 1.4
        > change["left_cheek"]
        > change["forehead"]
        > change["left_eye_corner"]
        >= 0
    )


def test_temperatures_of_a_folder_and_a_sequence(cli, landmarker, tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    warming = [sitting(parts=RESPONSE.mean + n / 4)[0] for n in range(6)]
    np.save(source / "@film.npy", warming)
    for name, frame in (
        ("still", warming[0]),
        ("unlisted", warming[0]),
        ("wall", np.full((50, 60), 22.0)),
    ):
        tifffile.imwrite(source / f"{name}.tif", frame)
    Image.new("RGB", (9, 9), "red").save(source / "photo.png")
    (source / "rooms.csv").write_text("file,ambient\n@film,22\nstill,26\nwall,22\n")
    options = "--metadata", source / "rooms.csv", "--reference", 24, *CELSIUS
    status, _, err = cli("temperatures", landmarker, source, "--out", out, *options)
    assert (status, "photo.png is an 8-bit picture" in err, "unlisted.tif is missing" in err) == (
        0,
        True,
        True,
    )
    *film, still, unlisted, wall = read_csv(out / "temperatures.csv")
    assert [(row["file"], row["frame"], row["face"]) for row in film] == [
        ("'@film.npy", str(n), "0") for n in range(6)
    ]
    foreheads = np.array([float(row["forehead"]) for row in film])
    assert foreheads == pytest.approx(RESPONSE.mean[0] + np.arange(6) / 4, abs=0.5)
    assert (
        float(still["nose_normalized"]) < float(still["nose"]) < float(film[0]["nose_normalized"])
    )
    assert unlisted["nose"] and not unlisted["nose_normalized"]
    assert (wall["empty_because"], {wall[name] for name in REGIONS}) == ("no face", {""})
    assert Image.open(out / "temperatures.png").width > 300

    np.save(source / "kelvin.npy", warming[0] + 273.15)
    assert (
        "looks like kelvin"
        in cli("temperatures", landmarker, source / "kelvin.npy", "--out", out, *CELSIUS)[2]
    )
    assert len(read_csv(out / "temperatures.csv")) == 9


def test_a_frame_too_cold_to_show_a_face_says_so(tmp_path):
    frame = ThermalImage((sitting()[0] - 32) / 1.8, "celsius")
    write_temperatures([Seen("a", 0, False, frame, [])], {"a": tmp_path}, Rooms(), None, tmp_path)
    (row,) = read_csv(tmp_path / "temperatures.csv")
    assert row["empty_because"] == "no face: nothing is over 20 °C"


def test_a_long_sequence_takes_no_more_memory(cli, landmarker, tmp_path):
    frame, peaks = sitting(size=256)[0], []
    for count in (3, 12, 96):
        tifffile.imwrite(tmp_path / "film.tif", np.stack([frame] * count), photometric="minisblack")
        tracemalloc.start()
        assert (
            cli(
                "temperatures",
                landmarker,
                tmp_path / "film.tif",
                "--out",
                tmp_path / "out",
                *CELSIUS,
            )[0]
            == 0
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 8 * frame.nbytes


def test_raw_frames_are_aligned_by_the_landmarker(cli, landmarker, tmp_path):
    np.save(tmp_path / "a.npy", np.pad(sitting(parts=RESPONSE.mean)[0], ((0, 0), (0, 60)), "edge"))
    options = "--model", landmarker, "--ambient", "background", "--reference", 22, *CELSIUS
    assert (
        "estimated" in cli("normalize", tmp_path / "a.npy", "--out", tmp_path / "out", *options)[1]
    )
    celsius, face = sitting(parts=RESPONSE.mean)
    difference = tifffile.imread(tmp_path / "out/faces/a.tif") - align(celsius, face.points)
    assert np.nanmedian(np.abs(difference)) < 0.3


def test_every_table_of_the_chapter(tmp_path):
    results = run_tables(*simulate_study(RESPONSE, 0, people=6), perfusion=False)
    assert not results.skipped
    assert list(dict.fromkeys(row["table"] for row in results.rows)) == [
        *(f"Table {n}" for n in range(3, 9)),
        "Figure 8",
    ]
    rates = {
        row["normalization"]: row["value"] for row in results.rows if row["row"] == "pca 20x20"
    }
    assert rates["linear"] > rates["none"]
    results.write(tmp_path, "simulated")
    assert len(read_csv(tmp_path / "tables.csv")) == 59


def test_real_faces_without_degrees(cli, reference, tmp_path):
    folder = reference / "data/puj_faces"
    both = "--gallery", folder / "Gallery", "--probe", folder / "Probe"
    default = recognized(cli, *both, "--probe", folder / "ProbeN")
    assert default["rank1"] >= 0.94 and (default["known"], default["unknown"]) == (52, 61)
    for drop, least in ((0, 0.807), (1, 0.846), (3, 0.884)):
        assert recognized(cli, *both, "--features", "pca", "--drop", drop)["rank1"] >= least
    assert (
        "not radiometric" in cli("recognize", *both, "--normalize", "maximin", "--ambient", 22)[2]
    )
    status, out, err = cli("benchmark", *both, "--out", tmp_path, "--json")
    assert (status, "maximin: the images are not radiometric" in err) == (0, True)
    assert {row["normalization"] for row in json.loads(out)} == {"none", "block-pca"}
