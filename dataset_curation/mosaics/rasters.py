"""Two rasters seen on one grid, read a window at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import Calibration, ThermalImage, is_measured, one_channel
from dataset_curation.mosaics.grid import Grid, pixel_side, shared_grid
from dataset_curation.mosaics.opening import opened, reading
from dataset_curation.sources.listing import printable

_FILL_SIDE = 15


@dataclass(frozen=True)
class Layer:
    """Bands of one file. `version` tells a rewritten file from the one that is open.

    With `warp` the file is reprojected and masked; without, its pixels are the grid's already.
    """

    path: str
    bands: tuple[int, ...]
    warp: bool
    version: int

    @classmethod
    def of(cls, path: Path, count: int, warp: bool) -> "Layer":
        """The `count` bands that hold colour or heat. Gray may stand for colour, and colour for
        heat if it turns out to be gray."""
        with opened(path) as raster:
            kinds = list(raster.colorinterp)
            if warp and (raster.crs is None or raster.transform.is_identity):
                raise UserError(f"{path} has no CRS or position: georeference it first")
        bands = [n for n, kind in enumerate(kinds, 1) if kind != ColorInterp.alpha]
        colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
        if ColorInterp.palette in kinds:
            raise UserError(f"{path} is a palette image: export its values, or expand it to RGB")
        if set(colours) <= set(kinds):
            bands = [kinds.index(colour) + 1 for colour in colours]
        elif len(bands) == 1:
            bands *= count
        elif len(bands) != 3:
            raise UserError(f"{path} has {len(bands)} unlabelled bands: save those that are meant")
        return cls(str(path.absolute()), tuple(bands), warp, path.stat().st_mtime_ns)

    def read(self, grid: Grid, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(H, W, bands) values, and (H, W) of where they are valid."""
        with reading(self.path):
            raster, declared = _view(self, grid)
            # A margin shows whether a sliver of zeros at the edge belongs to a larger patch.
            margin = 0 if declared else _FILL_SIDE
            top, left = min(margin, window.row_off), min(margin, window.col_off)
            inner = slice(top, top + window.height), slice(left, left + window.width)
            window = Window(
                window.col_off - left,
                window.row_off - top,
                left + min(window.width + margin, raster.width - window.col_off),
                top + min(window.height + margin, raster.height - window.row_off),
            )
            values = np.moveaxis(raster.read(self.bands, window=window), 0, 2)
            valid = np.ones(values.shape[:2], bool)
            if self.warp:
                valid = raster.read(raster.count, window=window) > 0
            if values.dtype.kind != "u":
                valid &= is_measured(values).all(2)
            if not declared:
                valid &= ~self._undeclared_fill(grid, window, values)
        return values[inner], valid[inner]

    def _undeclared_fill(self, grid: Grid, window: Window, values: np.ndarray) -> np.ndarray:
        """What surrounds the flown area when the file does not say: a patch of exact zeros or of
        the largest count, or a value such as -9999. Its rim is spoilt too, by resampling."""
        flat = np.asarray(~values.any(2))
        if values.dtype == np.uint16:
            flat |= (values == 65535).all(2)
        fill = _patches(flat)
        if values.dtype.kind != "u":
            lowest = _view(self, grid, Resampling.min)[0].read(self.bands[0], window=window)
            fill |= lowest <= -9999
        rim = 1 + math.ceil(
            pixel_side(_view(self, grid)[0].src_dataset, grid.crs) / grid.resolution
        )
        return cv2.dilate(fill.astype(np.uint8), np.ones((2 * rim + 1,) * 2, np.uint8)) > 0


def _patches(mask: np.ndarray) -> np.ndarray:
    square = np.ones((_FILL_SIDE,) * 2, np.uint8)
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, square) > 0


@dataclass(frozen=True)
class Mosaic:
    """`stretch` is the range of RGB values that becomes 0 to 255, when they are not 8-bit."""

    name: str
    grid: Grid
    rgb: tuple[Layer, ...]
    thermal: Layer
    calibration: Calibration = Calibration()
    stretch: tuple[float, float] | None = None
    lossy: bool = False

    def read(self, window: Window) -> tuple[np.ndarray, ThermalImage, np.ndarray]:
        """RGB, thermal, and where both are valid. Elsewhere they are 0, or NaN if they can be."""
        colours = [layer.read(self.grid, window) for layer in self.rgb]
        heat, valid = self.thermal.read(self.grid, window)
        valid = np.logical_and.reduce([valid, *(each for _, each in colours)])
        if self.thermal.warp and heat.dtype == np.uint8:  # White in both is fill, not a hot roof.
            white = [(values == 255).all(2) for values in (heat, *(v for v, _ in colours))]
            valid &= ~_patches(np.logical_and.reduce(white))
        rgb = to_eight_bits(np.dstack([values for values, _ in colours]), valid, self.stretch)
        if heat.dtype.kind != "u":
            heat = heat.astype(np.float32)
        heat[~valid] = np.nan if heat.dtype.kind == "f" else 0
        try:
            stored = one_channel(heat if heat.shape[2] == 3 else heat[..., 0])
            # The calibration judges its plausibility, so it is shown measured values only.
            sample = self.calibration.apply(stored[valid][None, ::16])
        except UserError as error:
            raise UserError(f"{self.thermal.path} {error}") from None
        thermal = ThermalImage(stored, sample.unit, sample.scale, sample.offset)
        return rgb, thermal, valid


def open_mosaic(
    rgb: Sequence[Path], thermal: Path, resolution: float | None, calibration: Calibration
) -> Mosaic:
    """`rgb` is one file, or red, green and blue. `resolution` defaults to the coarsest file's."""
    if len(rgb) not in (1, 3):
        raise UserError(f"give one RGB file, or three for red, green and blue, not {len(rgb)}")
    layers = tuple(Layer.of(path, 3 // len(rgb), warp=True) for path in rgb)
    if sum(len(layer.bands) for layer in layers) != 3:
        raise UserError("when RGB comes as three files, each must have one band")
    heat = Layer.of(thermal, 1, warp=True)
    with opened(rgb[0]) as raster:
        lossy = str(raster.profile.get("compress", raster.driver)).lower() in ("jpeg", "webp")
    grid = shared_grid(thermal, rgb, resolution)
    return Mosaic(
        printable(thermal.stem), grid, layers, heat, calibration, stretch_of(layers), lossy
    )


@lru_cache(maxsize=8)
def _view(layer: Layer, grid: Grid, how: Resampling | None = None) -> tuple[Any, bool]:
    """The file on `grid`, with alpha as its last band, and whether it declares what is missing.

    It stays open, so that neighbouring blocks share what GDAL has decoded.
    """
    raster = rasterio.open(layer.path)
    if not layer.warp:
        return raster, True
    declared = MaskFlags.all_valid not in raster.mask_flag_enums[0]
    coarser = grid.resolution > 1.5 * pixel_side(raster, grid.crs)
    view = WarpedVRT(
        raster,
        crs=grid.crs,
        transform=grid.transform,
        height=grid.height,
        width=grid.width,
        resampling=how or (Resampling.average if coarser else Resampling.bilinear),
        add_alpha=ColorInterp.alpha not in raster.colorinterp,
        UNIFIED_SRC_NODATA="YES",
    )
    return view, declared


def stretch_of(layers: Sequence[Layer]) -> tuple[float, float] | None:
    """Percentiles over all three bands together, which keeps the colours' balance."""
    samples = []
    for layer in layers:
        with opened(Path(layer.path)) as raster:
            if raster.dtypes[0] != "uint8":
                shape = len(layer.bands), min(raster.height, 512), min(raster.width, 512)
                values = raster.read(layer.bands, out_shape=shape, masked=True).compressed()
                samples.append(values[np.isfinite(values) & (values != 0) & (values > -9999)])
    if not samples:
        return None
    if len(samples) != len(layers) or not all(map(len, samples)):
        raise UserError("the RGB bands differ in bit depth, or one holds no data")
    low, high = np.percentile(np.concatenate(samples), [0.5, 99.5])
    return float(low), float(high if high > low else low + 1)


def to_eight_bits(
    rgb: np.ndarray, valid: np.ndarray, stretch: tuple[float, float] | None
) -> np.ndarray:
    """(H, W, 3) values as uint8, and black where they are not valid."""
    if stretch:
        low, high = stretch
        rgb = ((rgb.astype(np.float32) - low) * (255 / (high - low))).clip(0, 255).round()
    return np.where(valid[..., None], rgb, 0).astype(np.uint8)
