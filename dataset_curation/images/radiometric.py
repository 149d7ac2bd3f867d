"""The measurements that FLIR and DJI cameras store inside their JPEGs, behind the picture."""

import io

import numpy as np
from PIL import Image

from dataset_curation.errors import UserError

ZERO_CELSIUS = 273.15
_EXPORT = "export a radiometric TIFF or a CSV of temperatures from the camera's own program"


def is_flir(image: Image.Image) -> bool:
    return any(segment.startswith(b"FLIR\0") for segment in _segments(image, "APP1"))


def flir_celsius(
    image: Image.Image, content: bytes, emissivity: float | None, reflected: float | None
) -> np.ndarray:
    """Degrees Celsius at the sensor's size, with the file's settings unless they are given."""
    import flyr

    changes = {} if emissivity is None else {"emissivity": emissivity}
    if reflected is not None:
        changes["reflected_apparent_temperature"] = reflected + ZERO_CELSIUS
    unreadable = UserError(
        f"is a radiometric JPEG of a kind that cannot be read (DJI's XT2 writes one): {_EXPORT}"
    )
    # flyr takes the header for big-endian, and spends seconds on one that is not. Its version
    # number, from 100 up, follows 8 bytes of segment and 20 of header.
    header = next(each for each in _segments(image, "APP1") if each.startswith(b"FLIR\0"))
    if not 100 <= int.from_bytes(header[28:32], "big") < 200:
        raise unreadable
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            return flyr.unpack(io.BytesIO(content)).adjust_metadata(**changes).celsius
    except Exception:  # flyr raises whatever its parsing runs into.
        raise unreadable from None


def dji_counts(image: Image.Image) -> np.ndarray | None:
    """A DJI radiometric JPEG's raw counts. Degrees would need DJI's unpublished calibration."""
    if not str(Image.Image.getexif(image).get(0x010F, "")).startswith("DJI"):
        return None
    raw = b"".join(_segments(image, "APP3"))
    # DJI's ordinary photographs keep a few bytes of their own there.
    if len(raw) < 32_768:
        return None
    # Its super-resolution mode doubles the picture, but not the sensor.
    for zoom in (1, 2):
        shape = image.height // zoom, image.width // zoom
        if len(raw) == 2 * shape[0] * shape[1]:
            return np.frombuffer(raw, "<u2").reshape(shape)
    raise UserError(f"is a DJI radiometric JPEG of an unknown layout: {_EXPORT}")


def _segments(image: Image.Image, marker: str) -> list[bytes]:
    return [segment for name, segment in getattr(image, "applist", []) if name == marker]
