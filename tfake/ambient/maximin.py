"""The maximin model (TMN, E9 and E10): the cooler a pixel, the more it follows the room."""

import numpy as np


def shift_by_maximin(celsius: np.ndarray, change: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`x + change * (max - x) / (max - min)` inside `mask`, for (..., H, W) and a change each.

    A flat face has no coolest pixel to move, and stays as it is.
    """
    over = {"axis": (-2, -1), "keepdims": True}
    masked = np.where(mask, celsius, np.nan)
    high, low = np.fmax.reduce(masked, **over), np.fmin.reduce(masked, **over)  # type: ignore[call-overload]
    slope = change[..., None, None] / np.where(high > low, high - low, np.inf)
    np.subtract(high, masked, out=masked)
    masked *= slope.astype(masked.dtype)
    masked += celsius
    return np.where(mask, masked, celsius)
