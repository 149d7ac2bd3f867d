"""Opening rasters with bounded memory, and GDAL's errors as the user's."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio

from dataset_curation.errors import UserError

_CACHE_BYTES = 160 << 20


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise UserError(f"no file {path}")
    with reading(str(path)), rasterio.open(path) as raster:
        yield raster


@contextmanager
def reading(path: str) -> Iterator[None]:
    """GDAL's cache would otherwise grow to a twentieth of the machine's memory in each worker."""
    try:
        with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            warnings.simplefilter("ignore", rasterio.errors.NodataShadowWarning)
            yield
    except rasterio.errors.RasterioError as error:
        raise UserError(f"cannot read {path}: {error.__cause__ or error}") from None
