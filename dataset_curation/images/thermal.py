"""The one reader for thermal files. It keeps their bit depth and knows their unit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from dataset_curation.errors import UserError
from dataset_curation.images import matrix, radiometric
from dataset_curation.images.files import SUFFIXES, open_image, orientation_of, read_bytes
from dataset_curation.images.geometry import upright
from dataset_curation.images.tiff import TIFF_MAGIC, decode_tiff
from dataset_curation.schema import Schema

THERMAL_SUFFIXES = SUFFIXES | {".csv", ".tsv", ".npy"}
Unit = Literal["relative", "counts", "celsius"]
Window = tuple[float, float]
# The degrees Celsius that face models see as 0 to 1.
FACE_WINDOW: Window = (20.0, 40.0)

# Degrees Celsius are `factor * degrees + shift`.
_TO_CELSIUS = {
    "celsius": (1.0, 0.0),
    "kelvin": (1.0, -radiometric.ZERO_CELSIUS),
    "fahrenheit": (5 / 9, -32 * 5 / 9),
}


class ColourError(UserError):
    """The file is sound, but is a picture in colour."""


class Calibration(Schema):
    """What the user knows about a file: `scale * value + offset` is in `unit`.

    `emissivity` and `reflected` (in Celsius) replace the settings stored in a FLIR file.
    """

    unit: Literal["counts", "celsius", "kelvin", "fahrenheit"] | None = None
    scale: float = 1.0
    offset: float = 0.0
    emissivity: float | None = Field(None, gt=0, le=1)
    reflected: float | None = Field(None, gt=-radiometric.ZERO_CELSIUS)

    @model_validator(mode="after")
    def _scale_has_a_unit(self) -> Self:
        if self.scale == 0:
            raise ValueError("a scale of 0 would erase the image")
        if self.unit is None and (self.scale, self.offset) != (1, 0):
            raise ValueError("a scale or offset needs the unit that it leads to")
        return self

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Self:
        """From a command's options, which hold others too."""
        return cls.parse({key: options[key] for key in cls.model_fields}, "")

    def refuse_units(self) -> None:
        """For a file that holds its own calibration."""
        if self.unit not in (None, "celsius") or self.scale != 1 or self.offset:
            raise UserError("is calibrated already, so it takes no unit, scale or offset")

    def apply(self, stored: np.ndarray) -> "ThermalImage":
        """Numbers with no stated unit are never taken for degrees."""
        if self.emissivity is not None or self.reflected is not None:
            raise UserError("is not a FLIR radiometric JPEG, so emissivity cannot be applied to it")
        if self.unit is None:
            return ThermalImage(stored, "relative" if stored.dtype == np.uint8 else "counts")
        if self.unit == "counts":
            return ThermalImage(stored, "counts", self.scale, self.offset)
        factor, shift = _TO_CELSIUS[self.unit]
        image = ThermalImage(stored, "celsius", factor * self.scale, factor * self.offset + shift)
        if image.valid.any():
            typical = float(np.nanmedian(image.values[::4, ::4]))
            if not -150 < typical < 2000 and np.isfinite(typical):
                raise UserError(f"would be about {typical:.0f} °C: check unit, scale and offset")
        return image


@dataclass(frozen=True)
class ThermalImage:
    """`stored` is (H, W) uint8, uint16 or float32, with NaN where nothing was measured.

    `relative` is 8-bit brightness, and `counts` are any other numbers without a calibration.
    `ambient` is the air temperature in Celsius that the file's own tags state.
    """

    stored: np.ndarray
    unit: Unit
    scale: float = 1.0
    offset: float = 0.0
    ambient: float | None = None

    @property
    def values(self) -> np.ndarray:
        """In `unit`."""
        if (self.scale, self.offset) == (1, 0):
            return self.stored
        return (self.stored.astype(np.float64) * self.scale + self.offset).astype(np.float32)

    @property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.stored)

    def crop(self, rows: slice, columns: slice) -> Self:
        return replace(self, stored=self.stored[rows, columns])

    def value_range(self) -> Window:
        """The 0.5th and 99.5th percentiles, which a few dead pixels do not move."""
        low, high = np.percentile(self.values[self.valid], [0.5, 99.5])
        return float(low), float(high)

    def intensity(self, window: Window | None) -> np.ndarray:
        """Float32 in [0, 1], mapped linearly from `window` or else from the image's own range.

        Invalid pixels take the median, which reads as neither hot nor cold.
        """
        low, high = window or self.value_range()
        intensity = ((self.values.astype(np.float32) - low) / ((high - low) or 1)).clip(0, 1)
        if self.stored.dtype == np.float32 and not self.valid.all():
            intensity[~self.valid] = np.median(intensity[self.valid])
        return intensity

    def encode(self) -> tuple[str, bytes]:
        """The extension and bytes of a lossless file of `stored`."""
        if self.stored.dtype != np.float32:
            return "png", cv2.imencode(".png", self.stored)[1].tobytes()
        deflate = [cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_ADOBE_DEFLATE]
        # OpenCV's default, the floating-point predictor, is more than plain tifffile can read.
        deflate += [cv2.IMWRITE_TIFF_PREDICTOR, cv2.IMWRITE_TIFF_PREDICTOR_NONE]
        return "tif", cv2.imencode(".tif", self.stored, deflate)[1].tobytes()


def read_thermal(path: Path, calibration: Calibration | None = None) -> ThermalImage:
    try:
        return decode_thermal(read_bytes(path), path.suffix, calibration)
    except UserError as error:
        raise UserError(f"{path} {error}") from None


def decode_thermal(
    content: bytes, suffix: str = "", calibration: Calibration | None = None, shrink: bool = False
) -> ThermalImage:
    """`suffix` marks text; other formats are known by their bytes.

    `shrink` allows a large plain JPEG to come out smaller, which is quicker and as good a check.
    """
    calibration = calibration or Calibration()
    if content.startswith(matrix.NPY_MAGIC):
        values = matrix.decode_npy(content)
    elif suffix.lower() in matrix.TEXT_SUFFIXES:
        values = matrix.decode_matrix(content)
    elif content.startswith(TIFF_MAGIC):
        values = decode_tiff(content)
    else:
        with open_image(content) as image:
            turn = orientation_of(image)
            if radiometric.is_flir(image):
                calibration.refuse_units()
                celsius, ambient = radiometric.flir_celsius(
                    image, content, calibration.emissivity, calibration.reflected
                )
                return ThermalImage(one_channel(upright(celsius, turn)), "celsius", ambient=ambient)
            counts = radiometric.dji_counts(image)
            small = shrink and image.format == "JPEG" and min(image.size) >= 256
        values = upright(_decode_picture(content, small) if counts is None else counts, turn)
    return calibration.apply(one_channel(values))


def one_channel(values: np.ndarray) -> np.ndarray:
    """(H, W) or gray (H, W, 3) of any number type as `ThermalImage.stored`."""
    if values.ndim == 3:
        if is_coloured(values):
            raise ColourError(
                "is in colour (a palette, or an ordinary photograph), so its brightness is not "
                "heat: export radiometric data or white-hot grayscale, and check that the RGB and "
                "thermal inputs are not swapped"
            )
        values = np.ascontiguousarray(values[..., 1])
    if values.dtype in (np.uint8, np.uint16):
        return values
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 1 << 16:
        return values.astype(np.uint16)
    return np.where(is_measured(values), values, np.nan).astype(np.float32)


def is_measured(values: np.ndarray) -> np.ndarray:
    """Mapping programs mark missing data with values that no camera gives."""
    return (values > -9999) & (values < np.float32(1e30))


def is_coloured(values: np.ndarray) -> bool:
    """Whether (H, W, 3) channels differ by more than JPEG noise or a small overlay explains."""
    pixels = np.nan_to_num(values[::4, ::4].astype(np.float32))
    full_scale = 255 if values.dtype == np.uint8 else np.ptp(pixels)
    spread = np.abs(pixels - np.roll(pixels, 1, axis=2))
    return bool(np.mean(spread > 0.05 * full_scale) > 0.03)


def _decode_picture(content: bytes, small: bool) -> np.ndarray:
    # Not Pillow, which reduces 16-bit files with three channels to 8 bits.
    flags = cv2.IMREAD_REDUCED_COLOR_4 if small else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    # OpenCV misses an orientation in XMP, which the RGB reader obeys.
    values = cv2.imdecode(np.frombuffer(content, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if values is None:
        raise UserError("is damaged or cut short")
    return values
