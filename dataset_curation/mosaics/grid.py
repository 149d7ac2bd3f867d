"""The grid, in metres, on which two rasters are compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.transform import Affine
from rasterio.warp import calculate_default_transform, transform_bounds

from dataset_curation.errors import UserError
from dataset_curation.mosaics.opening import opened

# How the name of a coordinate system begins when it is only a map's own pixels.
UNPLACED = "pixels of"
MAX_SIDE = 500_000


@dataclass(frozen=True)
class Grid:
    """North-up square pixels. `crs` is WKT or an EPSG code, or names a map that has only pixels."""

    crs: str
    left: float
    top: float
    resolution: float
    height: int
    width: int

    def position(self, row: float, column: float) -> tuple[float, float]:
        return self.left + column * self.resolution, self.top - row * self.resolution

    @property
    def transform(self) -> Affine:
        return Affine(self.resolution, 0, self.left, 0, -self.resolution, self.top)


def pixel_side(raster: Any, crs: Any) -> float:
    """The side of the raster's pixels in the units of `crs`."""
    if raster.crs == crs:
        return max(raster.res)
    size = raster.width, raster.height
    return calculate_default_transform(raster.crs, crs, *size, *raster.bounds)[0].a


def shared_grid(thermal: Path, rgb: Sequence[Path], resolution: float | None) -> Grid:
    """The ground that all files cover, in step with the thermal pixels so that they stay exact."""
    boxes, sides = [], []
    try:
        with opened(thermal) as raster:
            crs = _metric_crs(raster)
        for path in (thermal, *rgb):
            with opened(path) as raster:
                x1, y1, x2, y2 = transform_bounds(raster.crs, crs, *raster.bounds)
                boxes.append([min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)])
                sides.append(pixel_side(raster, crs))
    except (rasterio.errors.CRSError, rasterio._err.CPLE_BaseError) as error:
        raise UserError(f"the rasters do not overlap, or their CRS is unusable: {error}") from None
    (left, bottom), (right, top) = np.max(boxes, 0)[:2], np.min(boxes, 0)[2:]
    if not (left < right and bottom < top):
        where = " and ".join(str([round(edge) for edge in box]) for box in boxes[:2])
        raise UserError(f"the rasters do not overlap: in {crs.to_string()[:40]} they cover {where}")
    step = resolution or max(sides)
    if step < max(sides) / 8:
        raise UserError(f"the rasters have {max(sides):.3g} m pixels, far coarser than {step:g} m")
    left = boxes[0][0] + math.ceil((left - boxes[0][0]) / step - 1e-6) * step
    top = boxes[0][3] - math.ceil((boxes[0][3] - top) / step - 1e-6) * step
    height, width = (math.floor(extent / step + 1e-6) for extent in (top - bottom, right - left))
    if max(height, width) > MAX_SIDE:
        raise UserError(f"the grid would be {width} x {height} pixels, over {MAX_SIDE:,} a side")
    return Grid(crs.to_string(), left, top, step, height, width)


def _metric_crs(raster: Any) -> Any:
    """The raster's own CRS if its units are metres on the ground, else its UTM zone."""
    crs = raster.crs
    if crs.is_projected and crs.linear_units_factor[1] == 1 and crs.to_dict().get("proj") != "merc":
        return crs
    longitude, latitude = raster.lnglat()
    zone = int((longitude + 180) // 6) % 60 + 1
    return rasterio.CRS.from_epsg((32600 if latitude >= 0 else 32700) + zone)
