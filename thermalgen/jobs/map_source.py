"""An RGB raster, read at the resolution that the model works at."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.windows import Window

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import is_measured
from dataset_curation.mosaics.grid import MAX_SIDE
from dataset_curation.mosaics.rasters import Layer, stretch_of, to_eight_bits

MAX_MISMATCH = 4
_METRES_PER_DEGREE = 111_320


class MapSource:
    """`shape` is the working grid, which covers exactly the raster's ground."""

    def __init__(
        self, raster: Any, bands: Sequence[int], trained: float | None, chosen: float | None
    ) -> None:
        """Resolutions are metres per working pixel: the style's if it has one, and the user's."""
        self.raster, path = raster, Path(raster.name)
        if bands and not all(1 <= band <= raster.count for band in bands):
            raise UserError(f"{path} has bands 1 to {raster.count}, not {list(bands)}")
        layer = Layer(str(path), tuple(bands), False, 0) if bands else Layer.of(path, 3, warp=False)
        self.bands, self._stretch = layer.bands, stretch_of([layer])
        # GDAL's masks miss an alpha band of floats, a fifth band, or one beside a no-data value.
        # It also takes the fourth of four bytes for alpha, so a band that was chosen is not.
        kinds = enumerate(raster.colorinterp, 1)
        self._alpha = [n for n, kind in kinds if kind == ColorInterp.alpha and n not in self.bands]
        declared = self._alpha or MaskFlags.all_valid not in raster.mask_flag_enums[0]
        self.has_gaps = bool(declared) or not raster.dtypes[0].startswith("uint")

        own, wanted = _metres(raster), chosen or trained
        if chosen and own is None:
            raise UserError(f"{path} has no CRS, so --resolution cannot apply")
        scales = [side / wanted for side in own] if own and wanted else [1.0, 1.0]
        if not chosen and own and max(max(scales), 1 / min(scales)) > MAX_MISMATCH:
            raise UserError(
                f"{path} has {own[1]:.3g} m pixels, but the style was learnt at {trained:.3g} m: "
                "choose the one to work at with --resolution"
            )
        height, width = (max(round(n * s), 1) for n, s in zip(raster.shape, scales, strict=True))
        if max(height, width) > MAX_SIDE:
            raise UserError(f"that is {width} x {height} working pixels, over {MAX_SIDE:,} a side")
        self.shape = height, width

    def read(self, rows: range, columns: range) -> tuple[np.ndarray, np.ndarray]:
        """(H, W, 3) uint8 of this part of the working grid, and where it is valid."""
        down, across = (n / m for n, m in zip(self.raster.shape, self.shape, strict=True))
        window = Window(
            columns.start * across, rows.start * down, len(columns) * across, len(rows) * down
        )
        how = Resampling.average if down > 1 else Resampling.bilinear
        values, valid = self._read(window, (len(rows), len(columns)), how)
        return to_eight_bits(np.moveaxis(values, 0, 2), valid, self._stretch), valid

    def valid(self, window: Window) -> np.ndarray:
        """Where a window of the raster's own grid has data."""
        shape = window.height, window.width
        return self._read(window, shape)[1] if self.has_gaps else np.ones(shape, bool)

    def _read(
        self, window: Window, shape: tuple[int, int], how: Resampling = Resampling.nearest
    ) -> tuple[np.ndarray, np.ndarray]:
        options = {"window": window, "out_shape": shape, "resampling": how}
        values = self.raster.read(self.bands, masked=True, **options)
        # A colour may well hold the no-data value in one band.
        valid = ~np.ma.getmaskarray(values).all(0) & is_measured(values.data).all(0)
        for band in self._alpha:
            valid &= self.raster.read(band, **options) > 0
        return values.data, np.asarray(valid)


def _metres(raster: Any) -> tuple[float, float] | None:
    """A pixel's height and width on the ground."""
    crs, (width, height) = raster.crs, raster.res
    if crs is None or not (crs.is_geographic or crs.is_projected):
        return None
    if crs.is_geographic or crs.to_dict().get("proj") == "merc":
        shrink = math.cos(math.radians(raster.lnglat()[1]))
        if crs.is_geographic:
            return height * _METRES_PER_DEGREE, width * _METRES_PER_DEGREE * shrink
        return height * shrink, width * shrink
    return height * crs.linear_units_factor[1], width * crs.linear_units_factor[1]
