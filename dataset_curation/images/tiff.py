"""Thermal TIFFs, through GDAL, which reads every number type, byte order and compression."""

import io
import logging
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.files import MAX_PIXELS
from dataset_curation.images.geometry import upright

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def decode_tiff(content: bytes) -> np.ndarray:
    """(H, W) or (H, W, 3), upright, with NaN where the file declares that it has no data."""
    import rasterio

    # GDAL ignores the orientation tag, and the frames that only ImageJ's description tells of.
    with _structure(io.BytesIO(content)) as tags:
        orientation = tags.pages.first.tags.valueof("Orientation", 1)
        described = (tags.imagej_metadata or {}).get("images", 1)
    with _reading(), rasterio.MemoryFile(content) as file, file.open(driver="GTiff") as tiff:
        if (frames := max(len(tiff.subdatasets), described // tiff.count)) > 1:
            raise UserError(f"holds {frames} frames: save each by itself")
        return upright(_values(tiff), orientation)


def tiff_pages(path: Path) -> Iterator[np.ndarray] | None:
    """Each frame likewise, or None for a whole file of one. tifffile finds them, because GDAL
    would walk from the first page for each, and says nothing when the chain of pages is cut."""
    with path.open("rb") as file:
        if file.read(4) not in TIFF_MAGIC:
            return None
    with _structure(path) as tiff:
        every = (page.aspage() for page in tiff.pages)
        full = (page for page in every if not page.is_reduced and not page.is_mask)
        pages = [(page.offset, page.tags.valueof("Orientation", 1)) for page in full]
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        whole = not any(tiff.filehandle.read(tiff.tiff.offsetsize) or b"cut")
        # ImageJ, past 4 GB, describes only the first frame and lets the others follow it.
        if len(pages) == 1 and whole and (series := tiff.series[0]).is_truncated:
            return _following(
                path, series.dataoffset, series.dtype.newbyteorder(tiff.byteorder), series.shape
            )
    return None if not pages or (whole and len(pages) == 1) else _pages(path, pages, whole)


def _pages(path: Path, pages: list[tuple[int, int]], whole: bool) -> Iterator[np.ndarray]:
    import rasterio

    for offset, orientation in pages:
        with _reading(), rasterio.open(f"GTIFF_DIR:off:{offset}:{path.absolute()}") as page:
            values = _values(page)
        yield upright(values, orientation)
    if not whole:
        raise UserError(f"is cut short after frame {len(pages)}")


def _following(
    path: Path, offset: Any, dtype: np.dtype, shape: tuple[int, ...]
) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        file.seek(offset)
        for number in range(math.prod(shape[:-2])):
            values = np.fromfile(file, dtype, min(math.prod(shape[-2:]), MAX_PIXELS))
            if values.size < math.prod(shape[-2:]):
                raise UserError(f"is cut short after frame {number}")
            yield values.reshape(shape[-2:]).astype(dtype.newbyteorder("="))


@contextmanager
def _structure(file: Path | io.BytesIO) -> Iterator[Any]:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with tifffile.TiffFile(file) as tiff:
            yield tiff
    except (ValueError, IndexError, RuntimeError, TypeError, struct.error):
        raise UserError("is damaged or cut short") from None


@contextmanager
def _reading() -> Iterator[None]:
    from rasterio.errors import RasterioError

    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except RasterioError:
        raise UserError("is damaged or cut short") from None


def _values(tiff: Any) -> np.ndarray:
    from rasterio.enums import ColorInterp

    if tiff.width * tiff.height > MAX_PIXELS:
        raise UserError(f"has more than {MAX_PIXELS:,} pixels: curate it as an orthomosaic")
    if tiff.count > 4 or (tiff.count == 2 and tiff.colorinterp[1] != ColorInterp.alpha):
        raise UserError(f"has {tiff.count} bands: save the thermal one by itself")
    values = tiff.read(1) if tiff.count < 3 else np.moveaxis(tiff.read((1, 2, 3)), 0, 2)
    # GDAL also reports a palette for deep gray that is to be shown inverted, or through a table.
    if tiff.colorinterp[0] == ColorInterp.palette and values.dtype == np.uint8:
        palette = [colour[:3] for _, colour in sorted(tiff.colormap(1).items())]
        values = np.array(palette, np.uint8)[values]
    if values.dtype != np.uint8:
        valid = tiff.dataset_mask() > 0
        # GDAL's mask leaves out an alpha band of floats, as drone mapping programs write it.
        if tiff.colorinterp[-1] == ColorInterp.alpha:
            valid &= tiff.read(tiff.count) > 0
        if not valid.all():
            values = values.astype(np.float32)
            values[~valid] = np.nan
    return values
