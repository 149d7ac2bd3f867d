import io
import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from dataset_curation.errors import UserError
from dataset_curation.images import files
from dataset_curation.images.rgb import decode_rgb
from dataset_curation.images.thermal import decode_thermal

RAMP = np.linspace(7000, 10000, 24 * 32).reshape(24, 32).astype(np.uint16)
GRAY = (np.arange(24 * 32).reshape(24, 32) % 256).astype(np.uint8)


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        saved(Image.fromarray(RAMP)),
        saved(Image.fromarray(RAMP), "TIFF"),
        saved(Image.frombytes("I;16B", (32, 24), RAMP.astype(">u2").tobytes()), "TIFF"),
        cv2.imencode(".png", np.dstack([RAMP] * 3))[1].tobytes(),
    ],
    ids=["png", "tiff", "big-endian tiff", "three channels"],
)
def test_sixteen_bits_are_kept(content):
    image = decode_thermal(content)
    assert image.unit == "counts"
    np.testing.assert_array_equal(image.values, RAMP)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P"])
def test_eight_bits_are_not_scaled(mode):
    image = decode_thermal(saved(Image.fromarray(GRAY // 2).convert(mode)))
    np.testing.assert_allclose(image.intensity((0, 255)) * 255, GRAY // 2, atol=1e-4)


def test_false_colour_is_not_taken_for_heat():
    with pytest.raises(UserError, match="in colour"):
        decode_thermal(saved(Image.fromarray(cv2.applyColorMap(GRAY, cv2.COLORMAP_INFERNO))))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_both_readers_turn_an_image_upright(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    smooth = np.add.outer(np.arange(24), 4 * np.arange(32)).astype(np.uint8)
    content = saved(Image.fromarray(smooth), kind, exif=exif)
    for pixels in (decode_rgb(content)[..., 0], decode_thermal(content).values):
        np.testing.assert_allclose(pixels.astype(int), np.rot90(smooth, -1), atol=3)
    assert files.read_header(content) == files.Header((32, 24), kind == "JPEG", None)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_every_orientation_is_read_as_pillow_shows_it(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(Image.fromarray(GRAY), kind, exif=exif, lossless=True)
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("L")
    np.testing.assert_array_equal(decode_rgb(content)[..., 0], shown)
    np.testing.assert_array_equal(decode_thermal(content).values, shown)


# An orientation of 6, and then a resolution that is text.
ODD_TAGS = struct.pack("<IH" + 2 * "HHI4s" + "I", 8, 2, 274, 3, 1, b"\6", 282, 2, 3, b"72", 0)


@pytest.mark.parametrize(
    "options",
    [{"xmp": b'<rdf:Description tiff:Orientation="6"/>'}, {"exif": b"Exif\0\0II*\0" + ODD_TAGS}],
    ids=["xmp", "odd exif"],
)
def test_an_orientation_however_it_is_stored(options):
    content = saved(Image.fromarray(GRAY), "JPEG", **options)
    assert decode_rgb(content).shape[:2] == decode_thermal(content).values.shape == (32, 24)


def test_rgb_reader_reduces_depth_and_hides_what_is_transparent():
    assert (decode_rgb(saved(Image.fromarray(RAMP)))[..., 1] == RAMP >> 8).all()
    assert not decode_rgb(saved(Image.new("RGBA", (4, 4), (255, 0, 0, 0)))).any()


@pytest.mark.parametrize("decode", [decode_rgb, decode_thermal])
@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_cut_files_are_errors(decode, kind):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    content = saved(Image.fromarray(noise), kind)
    for length in (0, 10, len(content) // 2):
        with pytest.raises(UserError):
            decode(content[:length])


def test_size_limit(monkeypatch):
    monkeypatch.setattr(files, "MAX_PIXELS", 100)
    with pytest.raises(UserError, match="more than 100 pixels"):
        decode_thermal(saved(Image.fromarray(GRAY)))


def test_listing_is_natural_and_skips_litter(tmp_path):
    (tmp_path / ".cache").mkdir()
    (tmp_path / "loop").symlink_to(tmp_path)
    for name in ("10.png", "9.JPG", "._9.JPG", ".DS_Store", "Thumbs.db", ".cache/1.png"):
        (tmp_path / name).touch()
    assert [path.name for path in files.list_images(tmp_path)] == ["9.JPG", "10.png"]


@pytest.mark.parametrize("extension", [".png", ".tif"])
def test_twelve_bits_are_not_stored_as_black(extension):
    with pytest.raises(UserError, match="12 or fewer"):
        decode_rgb(cv2.imencode(extension, np.dstack([RAMP // 3] * 3))[1].tobytes())
