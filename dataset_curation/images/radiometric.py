"""The measurements that FLIR and DJI cameras store behind a JPEG's picture, or in a `.seq`."""

import io
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from dataset_curation.errors import UserError

ZERO_CELSIUS = 273.15
_EXPORT = "export a radiometric TIFF or a CSV of temperatures from the camera's own program"
_FFF_HEADER = 64
# The types of an FFF block's records.
_PIXELS, _SETTINGS = 1, 32


def is_flir(image: Image.Image) -> bool:
    return any(segment.startswith(b"FLIR\0") for segment in _segments(image, "APP1"))


def flir_celsius(
    image: Image.Image, content: bytes, emissivity: float | None, reflected: float | None
) -> tuple[np.ndarray, float]:
    """Degrees Celsius at the sensor's size, and the air temperature that the file states."""
    import flyr

    unreadable = UserError(
        f"is a radiometric JPEG of a kind that cannot be read (DJI's XT2 writes one): {_EXPORT}"
    )
    # flyr takes the header for big-endian, and spends seconds on one that is not. Its version
    # number, from 100 up, follows 8 bytes of segment and 20 of header.
    header = next(each for each in _segments(image, "APP1") if each.startswith(b"FLIR\0"))
    if not 100 <= int.from_bytes(header[28:32], "big") < 200:
        raise unreadable
    try:
        return _degrees(flyr.unpack(io.BytesIO(content)), emissivity, reflected)
    except Exception:  # flyr raises whatever its parsing runs into.
        raise unreadable from None


def flir_sequence(
    path: Path, emissivity: float | None, reflected: float | None
) -> Iterator[tuple[np.ndarray, float]]:
    """Likewise for each frame of a `.seq`: FFF blocks end to end, each with a table of records."""
    from flyr.thermal import parse_camera_info
    from flyr.thermogram import FlyrThermogram

    with path.open("rb") as file:
        number = 0
        while header := file.read(_FFF_HEADER):
            number += 1
            try:
                records = _fff_records(file, header)
                settings = parse_camera_info(io.BytesIO(records[_SETTINGS]), (0, 0, 0, 0))
                mark, width, height = struct.unpack_from("<3H", records[_PIXELS])
                if mark != 2:
                    raise ValueError("its pixels are big-endian")
                counts = np.frombuffer(records[_PIXELS], "<u2", width * height, offset=32)
            except (ValueError, KeyError, struct.error):
                raise UserError(
                    f"is damaged, cut short or compressed at frame {number}: {_EXPORT}"
                ) from None
            thermogram = FlyrThermogram(counts.reshape(height, width).astype(np.int64), settings)
            yield _degrees(thermogram, emissivity, reflected)


def _fff_records(file: BinaryIO, header: bytes) -> dict[int, bytes]:
    """The block's records by their type. The file is left at the block's end."""
    start, size = file.tell() - len(header), os.fstat(file.fileno()).st_size
    order = "<" if 100 <= int.from_bytes(header[20:24], "little") < 200 else ">"
    table, count = struct.unpack_from(f"{order}2I", header, 24)
    if not header.startswith(b"FFF\0") or count > 1000:
        raise ValueError("no FFF block")
    file.seek(start + table)
    entries = list(struct.iter_unpack(f"{order}H10x2I12x", file.read(32 * count)))
    end = max(
        table + 32 * count, *(offset + length for kind, offset, length in entries if kind), 64
    )
    if start + end > size:
        raise ValueError("cut short")
    file.seek(start)
    block = file.read(end)
    return {kind: block[offset : offset + length] for kind, offset, length in entries if kind}


def _degrees(
    thermogram: Any, emissivity: float | None, reflected: float | None
) -> tuple[np.ndarray, float]:
    """With the file's settings, unless others are given."""
    changes = {} if emissivity is None else {"emissivity": emissivity}
    if reflected is not None:
        changes["reflected_apparent_temperature"] = reflected + ZERO_CELSIUS
    ambient = round(thermogram.metadata["atmospheric_temperature"] - ZERO_CELSIUS, 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        return thermogram.adjust_metadata(**changes).celsius, ambient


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
