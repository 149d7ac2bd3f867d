"""The one thermal reader: units, calibration, matrices and cameras' own files."""

import io
import json

import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import Calibration, decode_thermal, read_thermal

MATRIX = np.array([[21.5, 22.25, -3.0, 20.0], [23.0, 24.75, 19.5, 18.0], [20.5, 21.0, 22.0, 23.5]])


def text(delimiter=",", decimal=".", end="\n", cell="{}", values=MATRIX):
    rows = ([cell.format(str(value).replace(".", decimal)) for value in row] for row in values)
    return "".join(delimiter.join(row) + end for row in rows)


def npy(values, **options):
    buffer = io.BytesIO()
    np.save(buffer, values, **options)
    return buffer.getvalue()


def tiff(values, **options):
    shape = {"height": values.shape[0], "width": values.shape[1], "count": 1, "dtype": values.dtype}
    with rasterio.MemoryFile() as file:
        with file.open(
            driver="GTiff", transform=rasterio.Affine.scale(2), **shape, **options
        ) as out:
            out.write(values, 1)
        return file.read()


FORMS = {
    "plain": text(),
    "semicolons and decimal commas": text(";", ","),
    "quoted decimal commas": text(",", ",", cell='"{}"'),
    "tabs": text("\t"),
    "spaces": text("  ", ","),
    "bare CR": text(end="\r"),
    "BOM and CRLF": "\ufeff" + text(end="\r\n"),
    "trailing delimiter": text(";", end=";\n"),
    "title, blank rows and footer": "File: a.jpg, 2024\nEmissivity,0.95\n\n"
    + text(end="\n,,,\n")
    + "End",
    "column numbers": "0,1,2,3\n" + text(),
    "pandas": ",0,1,2,3\n" + "".join(f"{n},{row}\n" for n, row in enumerate(text().split())),
    "FLIR Tools": "File:,a.jpg\n\nFrame 1," + text(end="\n,")[:-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_as_people_save_it(form):
    image = decode_thermal(FORMS[form].encode(), ".CSV")
    np.testing.assert_array_equal(image.values, MATRIX)
    assert image.unit == "counts"


def test_a_spreadsheets_unicode_text():
    image = decode_thermal(text("\t").encode("utf-16"), ".txt")
    np.testing.assert_array_equal(image.values, MATRIX)


def tagged(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


COUNTS = (100 * MATRIX + 7000).astype(np.uint16)


@pytest.mark.parametrize(
    "options",
    [
        {"bigtiff": True},
        {"imagej": True},
        {"photometric": "miniswhite"},
        {"photometric": "palette", "colormap": np.zeros((3, 65536), np.uint16)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_counts_survive_any_kind_of_tiff(options):
    np.testing.assert_array_equal(decode_thermal(tagged(COUNTS, **options)).values, COUNTS)


def test_a_stack_that_only_imagej_describes_is_not_one_frame():
    with pytest.raises(UserError, match="holds 2 frames"):
        decode_thermal(tagged(np.stack([COUNTS] * 2), imagej=True, truncate=True))


def test_an_alpha_band_of_floats_marks_missing_pixels():
    bands = np.dstack([MATRIX, MATRIX > 0]).astype(np.float32)
    content = tagged(bands, photometric="minisblack", extrasamples=["unassalpha"])
    np.testing.assert_array_equal(decode_thermal(content).valid, MATRIX > 0)


@given(
    arrays(
        np.int16, st.tuples(st.integers(2, 6), st.integers(2, 6)), elements=st.integers(-900, 9000)
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (" ", ".")]),
)
def test_any_matrix_survives(hundredths, marks):
    values = (2 * hundredths + 1) / 200
    read = decode_thermal(text(*marks, values=values).encode(), ".csv").values
    np.testing.assert_array_equal(read, values.astype(np.float32))


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        (
            text(",", ",", values=MATRIX.round() + 0.5).encode(),
            ".csv",
            "both between values and as decimals",
        ),
        (text().replace("24.75", "hot").encode(), ".csv", "'hot' on line 2"),
        (text().replace("24.75,", "").encode(), ".csv", "3 values on line 2"),
        (text()[:-15].encode(), ".csv", "incomplete row on line 3"),
        (b"PK\3\4\x14\0\0\0", ".csv", "is not text"),
        (b'"7,100",980\n"7,050",990', ".csv", "may be thousands"),
        (b"5,6,5,1,5,9\n5,2,5,8,6,0", ".csv", "as decimals"),
        ((text() * 2 + "\n" + text() * 2).encode(), ".csv", "several frames"),
        ((text() + ",,,\n" + text()).encode(), ".csv", "only empty cells on line 4"),
        (npy(MATRIX).replace(b"}", b" "), ".npy", "damaged"),
        (b"name,age\nx,y\n", ".csv", "no matrix"),
        (npy(np.array([[{}]]), allow_pickle=True), ".npy", "not numbers"),
        (npy(np.zeros((5, 8, 8))), ".npy", "not one image"),
        (npy(MATRIX)[:-9], ".npy", "damaged"),
        (tiff(MATRIX)[:-60], ".tif", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(content, suffix, message):
    with pytest.raises(UserError, match=message):
        decode_thermal(content, suffix)


@pytest.mark.parametrize(
    "content", [npy(MATRIX), npy(MATRIX.astype(">f4")[None]), tiff(MATRIX)], ids=range(3)
)
def test_floats_are_not_degrees_until_the_user_says_so(content):
    assert decode_thermal(content).unit == "counts"
    stated = decode_thermal(content, calibration=Calibration(unit="celsius"))
    assert stated.unit == "celsius"
    np.testing.assert_array_equal(stated.values, MATRIX)


def test_missing_pixels_are_marked():
    assert decode_thermal(b"7,8,nan\n9,7,nan", ".csv").valid.tolist() == [[True, True, False]] * 2
    image = decode_thermal(tiff(np.array([[0, 7000], [8000, 9000]], np.uint16), nodata=0))
    assert image.valid.tolist() == [[False, True], [True, True]]
    assert image.intensity((7000, 9000)).tolist() == [[0.5, 0], [0.5, 1]]


@pytest.mark.parametrize(
    ("stored", "calibration"),
    [
        (29315, {"unit": "kelvin", "scale": 0.01}),
        (68, {"unit": "fahrenheit"}),
        (1200, {"unit": "celsius", "scale": 0.1, "offset": -100}),
    ],
)
def test_calibrations_of_twenty_degrees(stored, calibration):
    content = npy(np.full((2, 2), stored, np.uint16))
    image = decode_thermal(content, calibration=Calibration(**calibration))
    np.testing.assert_allclose(image.values, 20, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--unit", "kelvin"], "about 29042 °C"),
        (["--scale", 2], "needs the unit"),
        (["--emissivity", 1], "not a FLIR"),
    ],
)
def test_calibrations_that_cannot_be_right(options, message, cli, tmp_path):
    np.save(tmp_path / "a.npy", np.full((2, 2), 29315))
    status, _, err = cli("inspect", tmp_path / "a.npy", *options)
    assert status == 2 and message in err


def test_a_stack_of_frames_is_not_taken_for_its_first(tmp_path):
    frames = [Image.fromarray(np.full((8, 8), n, np.uint16)) for n in (1, 2)]
    frames[0].save(tmp_path / "a.tif", save_all=True, append_images=frames[1:])
    with pytest.raises(UserError, match="2 frames"):
        read_thermal(tmp_path / "a.tif")


def test_inspect_describes_files_and_folders(cli, data, tmp_path):
    (tmp_path / "a.csv").write_text(text())
    facts = json.loads(cli("inspect", tmp_path / "a.csv", "--json", "--unit", "celsius")[1])
    assert [facts[key] for key in ("unit", "height", "width", "min", "max")] == [
        "celsius",
        3,
        4,
        -3,
        24.75,
    ]
    assert json.loads(cli("inspect", data, "--json")[1])["styles"]["day"]["pairs"] == {
        "train": 24,
        "test": 6,
    }
    assert "train: 24" in cli("inspect", data)[1]


def test_cameras_give_their_known_values(reference):
    cameras = reference / "data/cameras"
    assert read_thermal(cameras / "FLIR_E40.jpg").values[60, 80] == pytest.approx(20.9, abs=0.05)
    ax8 = read_thermal(cameras / "FLIR_AX8.jpg")
    assert (ax8.unit, ax8.values.shape) == ("celsius", (60, 80))
    assert (ax8.values.min(), ax8.values.max()) == pytest.approx((24.3, 25.5), abs=0.1)

    iguana = read_thermal(cameras / "iguana.jpg").values
    exports = [
        read_thermal(cameras / f"iguana_{name}.csv").values for name in ("researchir", "thermacam")
    ]
    assert np.abs(iguana - exports[0]).max() < 0.06
    assert np.abs(exports[1] - exports[0]).mean() == pytest.approx(0.14, abs=0.05)
    # A duller surface must be hotter to send the same radiation, and a warmer room explains some.
    dull = read_thermal(cameras / "iguana.jpg", Calibration(emissivity=0.8)).values
    warm_room = read_thermal(
        cameras / "iguana.jpg", Calibration(emissivity=0.8, reflected=30)
    ).values
    assert (dull > iguana).all() and (warm_room < dull).all()


def test_files_without_a_usable_calibration_give_no_degrees(reference):
    cameras = reference / "data/cameras"
    assert read_thermal(cameras / "example_radiometric.tiff").unit == "counts"
    dji = read_thermal(cameras / "DJI_M3T.JPG")
    picture = np.array(Image.open(cameras / "DJI_M3T.JPG").convert("L"))
    assert dji.unit == "counts" and np.corrcoef(dji.values.ravel(), picture.ravel())[0, 1] > 0.95
    with pytest.raises(UserError, match="export a radiometric TIFF"):
        read_thermal(cameras / "DJI_XT2.jpg")


def test_radiometric_frames_turn_with_their_picture(reference):
    content = (reference / "data/cameras/FLIR_E40.jpg").read_bytes()
    tag = b"\x12\x01\x03\x00\x01\x00\x00\x00"
    turned = decode_thermal(content.replace(tag + b"\x01", tag + b"\x06", 1))
    np.testing.assert_array_equal(turned.values, np.rot90(decode_thermal(content).values, -1))
