"""Cropping and resizing, done one way for training, sampling and evaluation."""

import cv2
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


def with_longer_side(shape: tuple[int, ...], side: int) -> tuple[int, int]:
    """The height and width of `shape`, scaled so that the longer is `side`."""
    height, width = (max(round(each * side / max(shape[:2])), 1) for each in shape[:2])
    return height, width


def warp(
    pixels: np.ndarray, matrix: np.ndarray, shape: tuple[int, int], labels: bool = False
) -> np.ndarray:
    """Move pixels by an affine `matrix` from their (x, y) to the result's, with 0 from outside.

    Pixel centres are at whole numbers. Shrinking is antialiased, and `labels` are never mixed.
    """
    matrix = np.vstack([matrix[:2], [0, 0, 1]])
    scale = abs(np.linalg.det(matrix)) ** 0.5
    if scale < 0.7 and not labels:
        before = np.array(pixels.shape[1::-1])
        after = np.maximum((before * scale).round(), 1).astype(int)
        pixels = cv2.resize(pixels, after, interpolation=cv2.INTER_AREA)
        matrix = matrix @ scaling(before / after)
    method = cv2.INTER_NEAREST if labels else cv2.INTER_LINEAR
    return cv2.warpAffine(pixels, matrix[:2], shape[::-1], flags=method)


def scaling(factor: float | np.ndarray, corner: tuple[float, float] = (0, 0)) -> np.ndarray:
    """The 3 x 3 matrix that resizes, by one factor or two, what lies from pixel `corner` on."""
    across, down = np.broadcast_to(factor, 2)
    left, top = (0.5 - corner[0]) * across - 0.5, (0.5 - corner[1]) * down - 0.5
    return np.array([[across, 0, left], [0, down, top], [0, 0, 1]])


def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(..., 2) points under an affine matrix."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Pixels as they are meant to be seen, given their file's EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(values[::rows, ::columns])
