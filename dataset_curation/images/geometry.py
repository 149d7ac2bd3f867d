"""Cropping and resizing, done one way for training, sampling and evaluation."""

import numpy as np
from PIL import Image

# Left, top, right and bottom as fractions of the image, so one box fits both sides of a pair.
Box = tuple[float, float, float, float]
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)


def resize(pixels: np.ndarray, height: int, width: int, box: Box = WHOLE) -> np.ndarray:
    """Resize `box` of (H, W, 3) uint8 or (H, W) float32 pixels: bilinear and antialiased."""
    rows, columns = pixels.shape[:2]
    region = (box[0] * columns, box[1] * rows, box[2] * columns, box[3] * rows)
    return np.array(
        Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR, region)
    )


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Pixels as they are meant to be seen, given their file's EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(values[::rows, ::columns])
