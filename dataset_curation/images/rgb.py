"""RGB images as upright (height, width, 3) uint8 arrays."""

import cv2
import numpy as np
from PIL import Image

from dataset_curation.errors import UserError
from dataset_curation.images.files import open_image, orientation_of
from dataset_curation.images.geometry import upright


def decode_rgb(content: bytes, at_least: int | None = None) -> np.ndarray:
    """With `at_least`, a JPEG may come out smaller, down to sides that long, which is quicker."""
    with open_image(content) as image:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        deep = image.mode.startswith("I") or any(";16" in str(tile.args) for tile in image.tile)
        pixels = rgb_of(image)
    if deep and pixels.max() < 16:
        raise UserError("uses 12 or fewer of its 16 bits, so it would be black: rescale it")
    return pixels


def rgb_of(image: Image.Image) -> np.ndarray:
    """Apply the EXIF rotation, lay transparency over black, and reduce 16 bits to 8."""
    # Not `exif_transpose`, which writes all the tags again and fails on one of an unusual type.
    image.load()  # This turns a TIFF, and then drops its tag.
    orientation = orientation_of(image)
    if image.mode == "F":
        raise UserError("holds floating-point values, not a photograph")
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return upright(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), orientation)


def encode_rgb(pixels: np.ndarray, lossy: bool) -> tuple[str, bytes]:
    """The extension and bytes of a PNG, or of a fine JPEG for pixels that came from one."""
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    extension, options = ("jpg", [cv2.IMWRITE_JPEG_QUALITY, 95]) if lossy else ("png", [])
    return extension, cv2.imencode(f".{extension}", bgr, options)[1].tobytes()
