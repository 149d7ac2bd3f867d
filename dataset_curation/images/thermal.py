"""Thermal images: one channel at the file's own bit depth, with its unit."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.files import open_image

Unit = Literal["relative", "counts"]
Window = tuple[float, float]


@dataclass(frozen=True)
class ThermalImage:
    """`values` is (height, width): uint8 relative intensity, or uint16 or float32 raw counts."""

    values: np.ndarray

    @property
    def unit(self) -> Unit:
        return "relative" if self.values.dtype == np.uint8 else "counts"

    def value_range(self) -> Window:
        """The 0.5th and 99.5th percentiles, which a few dead pixels do not move."""
        low, high = np.percentile(self.values, [0.5, 99.5])
        return float(low), float(high)

    def intensity(self, window: Window | None) -> np.ndarray:
        """Float32 in [0, 1]: 8-bit values over 255, counts mapped linearly from `window`."""
        if self.unit == "relative":
            window = (0.0, 255.0)
        assert window is not None, "curation records a window for every style that holds counts"
        low, high = window
        return ((self.values.astype(np.float32) - low) / (high - low)).clip(0, 1)

    def encode(self) -> tuple[str, bytes]:
        """The extension and bytes of a lossless file."""
        extension = "tif" if self.values.dtype == np.float32 else "png"
        return extension, cv2.imencode(f".{extension}", self.values)[1].tobytes()


def decode_thermal(content: bytes) -> ThermalImage:
    # Pillow checks the size, but would reduce 16-bit files with three channels to 8 bits.
    with open_image(content):
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
        values = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if values is None:
        raise UserError("is damaged or cut short")
    if values.dtype not in (np.uint8, np.uint16):
        values = values.astype(np.float32)
        if not np.isfinite(values).all():
            raise UserError("has NaN or infinite pixels")
    if values.ndim == 3:
        if _is_coloured(values):
            raise UserError(
                "is in colour, so its brightness is not heat: export grayscale (white-hot) or "
                "raw data, and check that the RGB and thermal folders are not swapped"
            )
        values = cv2.cvtColor(values, cv2.COLOR_BGR2GRAY)
    return ThermalImage(values)


def _is_coloured(values: np.ndarray) -> bool:
    """Whether channels differ by more than JPEG noise or a small overlay explains."""
    pixels = values[::4, ::4].astype(np.float32)
    full_scale = 255 if values.dtype == np.uint8 else np.ptp(pixels)
    spread = np.abs(pixels - np.roll(pixels, 1, axis=2))
    return bool(np.mean(spread > 0.05 * full_scale) > 0.03)
