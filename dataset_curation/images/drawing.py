"""Pictures for a person to look at."""

from collections.abc import Iterable
from itertools import zip_longest

import cv2
import numpy as np

_SUBPIXEL_BITS = 4


def as_picture(intensity: np.ndarray) -> np.ndarray:
    """(H, W) or (H, W, 3) in [0, 1] as (H, W, 3) uint8."""
    levels = (intensity * 255).round().astype(np.uint8)
    return cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB) if levels.ndim == 2 else levels


def with_points(picture: np.ndarray, points: np.ndarray, unsure: Iterable[bool] = ()) -> np.ndarray:
    """A copy of (H, W, 3) uint8 with a green dot at each (x, y), or an orange where `unsure`."""
    marked, unit = picture.copy(), 1 << _SUBPIXEL_BITS
    radius = round(unit * max(np.ptp(points, axis=0).max() / (9 * len(points) ** 0.5), 0.5))
    places = (points * unit).clip(-1e6, 1e6).round().astype(int).tolist()
    for place, orange in zip_longest(places, unsure):
        colour = (255, 140, 0) if orange else (0, 220, 120)
        cv2.circle(marked, place, radius, colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
    return marked
