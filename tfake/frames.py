"""From the forms in which callers hand over an image to what a landmark network looks at."""

from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps
from torch import Tensor

from dataset_curation.errors import UserError
from dataset_curation.images.sequences import Frame, read_frame
from dataset_curation.images.thermal import (
    FACE_WINDOW,
    Calibration,
    ThermalImage,
    is_coloured,
    one_channel,
)
from thermalgen.data.inputs import ImageInput, as_rgb

FaceInput = ImageInput | ThermalImage


def as_frame(image: FaceInput, unit: str | None = None) -> Frame:
    """A thermal image, or (H, W, 3) uint8 if it is in colour. `unit` is that of its numbers."""
    calibration = Calibration.parse({"unit": unit}, "")
    if isinstance(image, ThermalImage):
        return image
    if isinstance(image, str | PathLike):
        return read_frame(Path(image), calibration)
    values = _as_array(image)
    if values.dtype.kind not in "uif" or values.size == 0:
        raise UserError(f"an image must be a path or an array of numbers, not {image!r:.40}")
    values = values.squeeze() if values.ndim > 2 else values
    if values.ndim == 3 and values.dtype == np.uint8:
        values = as_rgb(values)
    elif values.ndim == 3 and len(values) == 3:
        values = np.moveaxis(values, 0, 2)
    if values.ndim != 2 and values.shape[2:] != (3,):
        raise UserError(f"an image is (H, W) or (H, W, 3), not {values.shape}")
    if values.ndim == 3 and is_coloured(values):
        if values.dtype == np.uint8:
            return values
        return cv2.normalize(np.nan_to_num(values), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return calibration.apply(one_channel(values))


def _as_array(image: Any) -> np.ndarray:
    """Upright, with NaN for what is masked."""
    if isinstance(image, Image.Image):
        deep = image.mode.startswith(("I", "F"))
        return np.asarray(ImageOps.exif_transpose(image)) if deep else as_rgb(image)
    if isinstance(image, Tensor):  # NumPy has no bfloat16.
        return (image.float() if image.is_floating_point() else image).numpy(force=True)
    if np.ma.is_masked(image):
        return image.astype(np.float32).filled(np.nan)
    return np.asarray(image)


def brightness(frame: Frame) -> np.ndarray:
    """Float32 in [0, 1], (H, W) or (H, W, 3). Degrees are first limited to 20 to 40 °C.

    A thermal image is then stretched over its own range, which single dead pixels do not move.
    Percentiles would not do: a distant face may be the warmest thousandth of its frame.
    """
    if not isinstance(frame, ThermalImage):
        return frame.astype(np.float32) / 255
    values, valid = frame.values.astype(np.float32), frame.valid
    if not valid.any():
        return np.zeros_like(values)
    if gaps := not valid.all():
        values[~valid] = values[valid].min()
    if frame.unit == "celsius":
        values = values.clip(*FACE_WINDOW)
    smooth = cv2.medianBlur(values, 3)
    if gaps:
        values[~valid] = smooth[~valid]
    low, high = float(smooth.min()), float(smooth.max())
    return ((values - low) / (high - low)).clip(0, 1) if high > low else np.zeros_like(values)
