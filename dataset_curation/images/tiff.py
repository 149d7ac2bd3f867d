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
from PIL import ExifTags, Image

from dataset_curation.errors import UserError
from dataset_curation.images.files import MAX_PIXELS
from dataset_curation.images.geometry import upright

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def decode_tiff(content: bytes) -> np.ndarray:
    """(H, W) or (H, W, 3), upright, with NaN where the file declares that it has no data."""
    import rasterio

    with _reading(), rasterio.MemoryFile(content) as file, file.open(driver="GTiff") as tiff:
        if len(tiff.subdatasets) > 1:
            raise UserError(f"holds {len(tiff.subdatasets)} frames: save each by itself")
        values = _values(tiff)
    return _upright(values, content)


def tiff_pages(path: Path) -> Iterator[np.ndarray] | None:
    """Each frame likewise, or None for a whole file of one. tifffile finds them, because GDAL
    would walk from the first page for each, and says nothing when the chain of pages is cut."""
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with tifffile.TiffFile(path) as tiff:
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
    except (ValueError, IndexError, RuntimeError, struct.error):
        with path.open("rb") as file:
            if file.read(4) in TIFF_MAGIC:
                raise UserError("is damaged or cut short") from None
        return None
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
    if tiff.colorinterp[0] == ColorInterp.palette:
        palette = [colour[:3] for _, colour in sorted(tiff.colormap(1).items())]
        values = np.array(palette, np.uint8)[values]
    if values.dtype != np.uint8 and not (valid := tiff.dataset_mask() > 0).all():
        values = values.astype(np.float32)
        values[~valid] = np.nan
    return values


def _upright(values: np.ndarray, content: bytes) -> np.ndarray:
    """GDAL ignores the orientation tag, which the RGB reader obeys."""
    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags.load_from_fp(io.BytesIO(content))
            orientation = tags.get(ExifTags.Base.Orientation, 1)
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"is damaged: {error}") from None
    return upright(values, orientation)
