"""Generated images as files: depth or palette, and the mark that says they are synthetic."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

from dataset_curation.errors import UserError
from dataset_curation.files import replacing
from dataset_curation.images.files import open_image, read_bytes

# The PNG text entry or tag that marks a file as generated, and says how.
MARK = "thermalgen"


@dataclass(frozen=True)
class Rendering:
    """Gray of 8 or 16 `bits`, or one of OpenCV's colour maps, which is only for looking at."""

    bits: int = 8
    palette: str | None = None

    def __post_init__(self) -> None:
        if self.palette and self.bits != 8:
            raise UserError("a palette gives 8-bit colour: leave out --bits or --palette")

    def pixels(self, thermal: np.ndarray) -> np.ndarray:
        """From (H, W) in [0, 1]."""
        dtype = np.uint8 if self.bits == 8 else np.uint16
        levels = (thermal * np.iinfo(dtype).max).round().astype(dtype)
        if self.palette is None:
            return levels
        return cv2.applyColorMap(levels, getattr(cv2, f"COLORMAP_{self.palette.upper()}"))[
            ..., ::-1
        ]


def write_picture(
    image: Image.Image, path: Path, facts: Mapping[str, Any], orientation: int = 1
) -> None:
    """In the format of `path`'s extension. BMP and PPM have no place for the facts."""
    text, kind = json.dumps(facts), Image.registered_extensions()[path.suffix.lower()]
    chunks, exif = PngInfo(), Image.Exif()
    chunks.add_text(MARK, text)
    exif[ExifTags.Base.Software] = MARK
    exif[ExifTags.Base.ImageDescription] = text
    if orientation != 1:
        exif[ExifTags.Base.Orientation] = orientation
    options: dict[str, Any] = {
        "PNG": {"pnginfo": chunks, "compress_level": 3},
        "JPEG": {"quality": 95},
        "WEBP": {"lossless": True},
    }.get(kind, {})  # type: ignore[assignment]
    with replacing(path) as partial:
        image.save(partial, kind, exif=exif, **options)


def is_marked(path: Path) -> bool:
    try:
        with open_image(read_bytes(path)) as image:
            return MARK in image.info
    except UserError:
        return False
