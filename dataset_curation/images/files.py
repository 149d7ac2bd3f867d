"""Finding image files, and opening one without decoding it."""

import io
import os
import warnings
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from dataset_curation.errors import UserError

SUFFIXES = frozenset(".jpg .jpeg .jfif .png .tif .tiff .bmp .webp .pgm .ppm".split())
MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")


def list_images(folder: Path, suffixes: Set[str] | None = SUFFIXES) -> list[Path]:
    """Files with these suffixes, or any, below `folder`, in natural order, without hidden ones."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder" if folder.exists() else f"no folder {folder}")

    def fail(error: OSError) -> None:
        raise UserError(f"cannot list {error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(parent)
        folders[:] = [
            name
            for name in folders
            # A link to an enclosing folder would list its files again and again.
            if not name.startswith(".")
            and not here.resolve().is_relative_to((here / name).resolve())
        ]
        files = (here / name for name in names if not name.startswith("."))
        found += [path for path in files if suffixes is None or path.suffix.lower() in suffixes]
    return natsorted(sorted(found), key=str)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror}") from None


@contextmanager
def open_image(content: bytes) -> Iterator[ImageFile.ImageFile]:
    """Open an encoded image. A fault while it is decoded inside the block is a `UserError`."""
    too_large = f"has more than {MAX_PIXELS:,} pixels"
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise UserError(too_large)
        yield image
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except UnidentifiedImageError:
        raise UserError("is not an image in a known format" if content else "is empty") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"is damaged: {error}") from None


@dataclass(frozen=True)
class Header:
    """`shape` is upright. `extension` is `jpg` or `png` if any reader would show these bytes as
    ours does, so that they can be stored unchanged."""

    shape: tuple[int, int]
    lossy: bool
    extension: str | None


def orientation_of(image: Image.Image) -> int:
    # The base method, because a PNG's own would decode the pixels.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def read_header(content: bytes) -> Header:
    with open_image(content) as image:
        orientation = orientation_of(image)
        extension = {"JPEG": "jpg", "MPO": "jpg", "PNG": "png"}.get(image.format or "")
        plain = orientation not in range(2, 9) and image.mode in ("L", "RGB", "I;16")
        # Pillow reports a TIFF's size upright already.
        turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
        shape = image.size if turned else image.size[::-1]
        return Header(shape, extension == "jpg", extension if plain else None)
