import av
import numpy as np
import pytest
import tifffile
from PIL import Image

from dataset_curation.errors import UserError
from dataset_curation.images.sequences import read_frame, read_frames
from dataset_curation.images.thermal import Calibration, read_thermal

STACK = np.random.default_rng(0).integers(29000, 31000, (5, 12, 16), np.uint16)


def _film(path):
    with av.open(str(path), "w") as video:
        stream = video.add_stream("ffv1", 25, width=16, height=12, pix_fmt="gray16le")
        for frame in STACK:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray16le")))
        video.mux(stream.encode())


def _pillow(path, compression):
    first, *rest = map(Image.fromarray, STACK)
    first.save(path, save_all=True, append_images=rest, compression=compression)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, STACK)),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(STACK[..., None].astype(">u2")))),
        ("a.tif", lambda path: tifffile.imwrite(path, STACK, byteorder=">")),
        ("a.tif", lambda path: tifffile.imwrite(path, STACK, imagej=True)),
        ("a.tif", lambda path: _pillow(path, "tiff_lzw")),
        ("a.TIFF", lambda path: _pillow(path, "tiff_adobe_deflate")),
        ("a.tif", lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True)),
        ("a.mkv", _film),
    ],
)
def test_every_kind_of_sequence_gives_its_frames_in_degrees(tmp_path, name, write):
    write(tmp_path / name)
    frames = list(read_frames(tmp_path / name, Calibration(unit="kelvin", scale=0.01)))
    np.testing.assert_allclose([f.values for f in frames], STACK / 100 - 273.15, atol=1e-4)
    with pytest.raises(UserError, match="several frames"):
        read_frame(tmp_path / name)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"compression": "zlib"}])
def test_a_stack_that_is_cut_short_is_not_taken_for_a_shorter_one(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:1300])
    with pytest.raises(UserError, match="cut short"):
        list(read_frames(tmp_path / "a.tif"))


def test_pages_obey_their_tags(tmp_path):
    tags = [(274, "H", 1, 6, False), (42113, "s", 0, str(STACK[1, 0, 0]), False)]
    tifffile.imwrite(tmp_path / "a.tif", STACK, extratags=tags)
    expected = np.rot90(np.where(STACK[1] == STACK[1, 0, 0], np.nan, STACK[1]), -1)
    np.testing.assert_array_equal(list(read_frames(tmp_path / "a.tif"))[1].values, expected)


def test_a_picture_in_colour_is_rgb_and_a_gray_one_thermal(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(rgb).save(tmp_path / "colour.png")
    Image.fromarray(rgb[..., [0, 0, 0]]).save(tmp_path / "gray.png")
    np.testing.assert_array_equal(read_frame(tmp_path / "colour.png"), rgb)
    np.testing.assert_array_equal(read_frame(tmp_path / "gray.png").stored, rgb[..., 0])


@pytest.mark.parametrize("name", ["a.seq", "a.npy", "a.tif", "a.mp4"])
@pytest.mark.parametrize("content", [b"FFF\0" + bytes(70), b"II*\0\x08\0\0\0\x09", b"words"])
def test_a_damaged_sequence_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        list(read_frames(tmp_path / name))


def test_a_real_flir_sequence(reference, tmp_path):
    path = reference / "data/cameras/SampleSEQ.seq"
    first, second = read_frames(path)
    assert (first.unit, first.stored.shape) == ("celsius", (480, 640))
    assert 15 < np.median(first.values) < 30 < first.values.max() < 45
    assert 0 < np.abs(first.values - second.values).mean() < 0.5
    # A worse emitter must be hotter to send as much, where it is above its surroundings.
    assert next(read_frames(path, Calibration(emissivity=0.8))).values.max() > first.values.max()
    (tmp_path / "cut.seq").write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="at frame 2"):
        list(read_frames(tmp_path / "cut.seq"))


def test_a_flir_jpeg_states_its_air_temperature(reference):
    assert 10 < read_thermal(reference / "data/cameras/FLIR_E40.jpg").ambient < 30
