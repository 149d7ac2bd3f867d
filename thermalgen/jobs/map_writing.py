"""Putting a map's finished chunks together as a GeoTIFF on the input's grid."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.windows import Window

from dataset_curation.errors import UserError
from dataset_curation.files import replacing
from thermalgen.jobs.map_source import MapSource
from thermalgen.jobs.pictures import MARK, Rendering

_BLOCK, _PIECE = 256, 2048
_FAILED_WRITE = re.compile("GDAL signalled an error.*(writ|seek|I/O)", re.IGNORECASE)
_LAYOUT = {"driver": "GTiff", "tiled": True, "bigtiff": "if_safer"}


def write_map(
    source: MapSource,
    chunks: Iterable[tuple[int, int, np.ndarray]],
    scratch: Path,
    out: Path,
    rendering: Rendering,
    facts: Mapping[str, Any],
) -> None:
    """`chunks` are the top, left and 16-bit levels of each part of the working grid."""
    raster, (height, width) = source.raster, source.shape
    working = scratch / "working.tif"
    # Any position will do, but without one GDAL warns.
    layout = {"width": width, "height": height, "count": 1, "dtype": "uint16"}
    with _writing(working, out, transform=rasterio.Affine.scale(2), **layout) as tiff:
        for top, left, levels in chunks:
            tiff.write(levels, 1, window=Window(left, top, *levels.shape[::-1]))

    dtype, nodata = np.dtype(f"uint{rendering.bits}"), _nodata(source, rendering)
    profile = {
        "width": raster.width,
        "height": raster.height,
        "count": 3 if rendering.palette else 1,
        "dtype": dtype,
        "crs": raster.crs,
        "transform": raster.transform,
        "nodata": nodata,
        "compress": "deflate",
        "predictor": 2,
        "zlevel": 3,
        "num_threads": "all_cpus",
    }
    down, across = height / raster.height, width / raster.width
    whole = Window(0, 0, raster.width, raster.height)
    with (
        replacing(out, within=scratch) as partial,
        rasterio.open(working) as levels,
        _writing(partial, out, **profile) as tiff,
    ):
        if raster.gcps[0]:
            tiff.gcps = raster.gcps
        if raster.rpcs:
            tiff.rpcs = raster.rpcs
        tiff.update_tags(**{MARK: json.dumps(facts)})
        for piece in rasterio.windows.subdivide(whole, _PIECE, _PIECE):
            there = Window(
                piece.col_off * across,
                piece.row_off * down,
                piece.width * across,
                piece.height * down,
            )
            shape = piece.height, piece.width
            thermal = levels.read(1, window=there, out_shape=shape, resampling=Resampling.bilinear)
            pixels = np.atleast_3d(rendering.pixels(thermal / np.float32(65535))).copy()
            if nodata is not None:
                # A generated level that equals the no-data value would become a hole.
                pixels[pixels == nodata] = nodata - 1 if nodata else 1
                pixels[~source.valid(piece)] = nodata
            tiff.write(np.moveaxis(pixels, 2, 0), window=piece)
        longest = max(raster.shape)
        factors = [2**n for n in range(1, 20) if n == 1 or longest / 2**n >= _BLOCK]
        tiff.build_overviews(factors if longest > 1 else [], Resampling.average)


@contextmanager
def _writing(path: Path, out: Path, **profile: Any) -> Iterator[Any]:
    """GDAL writes most blocks late. If that fails, as on a full disk, it leaves them empty, and
    rasterio raises nothing but only logs it."""
    path.unlink(missing_ok=True)  # rasterio would open what a killed run left, and fail on it.
    log, records = logging.getLogger("rasterio"), BufferingHandler(sys.maxsize)
    records.addFilter(lambda record: bool(_FAILED_WRITE.match(record.getMessage())))
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(records)
    try:
        with rasterio.open(path, "w", **profile, **_LAYOUT) as tiff:
            yield tiff
    finally:
        log.removeHandler(records)
        log.setLevel(level)
        if records.buffer:
            raise UserError(f"cannot write {out}: make room on its disk, and run this again")


def _nodata(source: MapSource, rendering: Rendering) -> int | None:
    """The input's own value where the output's type can hold it, and otherwise 0."""
    own = source.raster.nodata
    if own is not None and 0 <= own < 1 << rendering.bits and own == int(own):
        return int(own)
    return 0 if source.has_gaps else None
