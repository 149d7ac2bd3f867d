"""Two rasters seen on one grid, read a window at a time."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT
from rasterio.warp import calculate_default_transform, transform_bounds
from rasterio.windows import Window

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import Calibration, ThermalImage, one_channel
from dataset_curation.sources.listing import printable

# How the name of a coordinate system begins when it is only a map's own pixels.
UNPLACED = "pixels of"
MAX_SIDE = 500_000
_CACHE_BYTES = 160 << 20
_FILL_SIDE = 15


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
        with _reading(self.path):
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
                valid &= ((values > -9999) & (values < 1e30)).all(2)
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
        rim = 1 + math.ceil(_native(_view(self, grid)[0].src_dataset, grid.crs) / grid.resolution)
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
    grid = _shared_grid(thermal, rgb, resolution)
    return Mosaic(
        printable(thermal.stem), grid, layers, heat, calibration, stretch_of(layers), lossy
    )


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise UserError(f"no file {path}")
    with _reading(str(path)), rasterio.open(path) as raster:
        yield raster


@contextmanager
def _reading(path: str) -> Iterator[None]:
    """GDAL's cache would otherwise grow to a twentieth of the machine's memory in each worker."""
    quiet = warnings.catch_warnings(
        action="ignore", category=rasterio.errors.NotGeoreferencedWarning
    )
    try:
        with quiet, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            yield
    except rasterio.errors.RasterioError as error:
        raise UserError(f"cannot read {path}: {error.__cause__ or error}") from None


@lru_cache(maxsize=8)
def _view(layer: Layer, grid: Grid, how: Resampling | None = None) -> tuple[Any, bool]:
    """The file on `grid`, with alpha as its last band, and whether it declares what is missing.

    It stays open, so that neighbouring blocks share what GDAL has decoded.
    """
    raster = rasterio.open(layer.path)
    if not layer.warp:
        return raster, True
    declared = MaskFlags.all_valid not in raster.mask_flag_enums[0]
    coarser = grid.resolution > 1.5 * _native(raster, grid.crs)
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


def _native(raster: Any, crs: Any) -> float:
    """The side of the raster's pixels in the units of `crs`."""
    if raster.crs == crs:
        return max(raster.res)
    size = raster.width, raster.height
    return calculate_default_transform(raster.crs, crs, *size, *raster.bounds)[0].a


def _shared_grid(thermal: Path, rgb: Sequence[Path], resolution: float | None) -> Grid:
    """The ground that all files cover, in step with the thermal pixels so that they stay exact."""
    boxes, sides = [], []
    try:
        with opened(thermal) as raster:
            crs = _metric_crs(raster)
        for path in (thermal, *rgb):
            with opened(path) as raster:
                x1, y1, x2, y2 = transform_bounds(raster.crs, crs, *raster.bounds)
                boxes.append([min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)])
                sides.append(_native(raster, crs))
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
