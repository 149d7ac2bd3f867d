"""RGB images as upright (height, width, 3) uint8 arrays."""

import io

import numpy as np
from PIL import Image, ImageOps

from dataset_curation.errors import UserError
from dataset_curation.images.files import open_image


def decode_rgb(content: bytes) -> np.ndarray:
    with open_image(content) as image:
        return rgb_of(image)


def rgb_of(image: Image.Image) -> np.ndarray:
    """Apply the EXIF rotation, lay transparency over black, and reduce 16 bits to 8."""
    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        raise UserError("holds floating-point values, not a photograph")
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def encode_rgb(pixels: np.ndarray) -> bytes:
    """A lossless PNG."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
