"""Where to look in a frame. A window is a row of centre x, centre y and side, in pixels."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dataset_curation.images.geometry import moved, scaling, warp
from tfake.models.landmarks import CELL, LandmarkNetwork

# Appendix B.2: windows and their stride, in the pixels of an image that shrinks step by step.
_WINDOW, _STRIDE, _SHRINK = 224, 20, 0.75
# A face's extent as a share of the window: the least that each head is trained on.
_SMALLEST = {"pooled": 0.24, "spatial": 0.17}
# The spatial head knows faces up to about four times its smallest.
_LEVEL_STEP = 3.5
_LIKELY, _MOST = 0.2, 100


def whole(height: int, width: int) -> np.ndarray:
    return np.array([[(width - 1) / 2, (height - 1) / 2, max(height, width)]])


def sliding(height: int, width: int) -> np.ndarray:
    """The paper's windows. A frame that is smaller than one is taken whole."""
    short = min(height, width)
    if short < _WINDOW:
        return whole(height, width)
    levels = math.ceil(math.log(_WINDOW / short, _SHRINK))
    sides = [min(_WINDOW / _SHRINK**level, short) for level in range(levels + 1)]
    return np.concatenate([_grid(height, width, s, s * _STRIDE / _WINDOW) for s in sides])


def coarse(height: int, width: int, min_face: float) -> np.ndarray:
    """Just enough windows that one holds each face, for a head that has no map of centres."""
    windows, side = [whole(height, width)], float(max(height, width))
    while side * _SMALLEST["pooled"] > min_face:
        side *= 0.6
        windows.append(_grid(height, width, side, 0.6 * side))
    return np.concatenate(windows)


def proposed(
    network: LandmarkNetwork, image: np.ndarray, min_face: float, at_least_one: bool
) -> np.ndarray:
    """Windows on the peaks of the map of centres, from one pass over a pyramid of the image."""
    size = network.description.size
    canvas, levels = _pyramid(image, _SMALLEST["spatial"] * size / min_face, size)
    (maps,) = network.centres(as_batch(canvas, network.device))
    scores = maps[0].sigmoid()
    peaks = scores * (scores == F.max_pool2d(scores[None], 3, 1, 1)[0])
    best = peaks.flatten().topk(min(_MOST, peaks.numel()))
    found = torch.cat([best.values[None], best.indices[None], maps[1:].flatten(1)[:, best.indices]])
    windows: list[tuple[float, float, float]] = []
    for score, cell, across, down, log_extent in found.T.tolist():
        if score < _LIKELY and (windows or not at_least_one):
            break
        row, column = divmod(int(cell), maps.shape[2])
        centre = (np.array([column + across, row + down]) + 0.5) * CELL - 0.5
        back = next(m for left, m in reversed(levels) if column * CELL >= left)
        x, y = moved(centre, back)
        side = math.exp(min(log_extent, 6)) * CELL * back[0, 0] * network.description.margin
        # Two levels often see the same face.
        if not any(
            math.hypot(x - u, y - v) < min(side, s) / 4 and s / 2 < side < 2 * s
            for u, v, s in windows
        ):
            windows.append((x, y, side))
    return np.array(windows).reshape(-1, 3)


def as_batch(image: np.ndarray, device: torch.device) -> Tensor:
    """(H, W) or (H, W, 3) as (1, C, H, W)."""
    return torch.from_numpy(np.atleast_3d(image)).to(device).permute(2, 0, 1)[None]


def _pyramid(
    image: np.ndarray, scale: float, size: int
) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
    """The levels side by side, with each one's first column and its matrix back to the image."""
    sides, parts, levels, left = np.array(image.shape[1::-1]), [], [], 0
    level, to_level = image, np.eye(3)
    while True:
        width, height = np.maximum((sides * scale).round(), 1).astype(int)
        step = scaling(np.divide((width, height), level.shape[1::-1]))
        level, to_level = warp(level, step, (height, width)), step @ to_level
        parts.append((left, level))
        levels.append((left, np.linalg.inv(scaling(1, (-left, 0)) @ to_level)))
        left += -(-width // CELL) * CELL + CELL
        if min(height, width) <= 0.8 * size:
            break
        scale /= _LEVEL_STEP
    # In whole cells of the coarsest map, so that the maps of all strides line up.
    rows, columns = (-(-side // 32) * 32 for side in (len(parts[0][1]), left - CELL))
    canvas = np.zeros((rows, columns, *image.shape[2:]), np.float32)
    for start, part in parts:
        canvas[: len(part), start : start + part.shape[1]] = part
    return canvas, levels


def _grid(height: int, width: int, side: float, stride: float) -> np.ndarray:
    """Evenly spaced windows from edge to edge, at most `stride` apart."""

    def line(length: int) -> np.ndarray:
        room = max(length - side, 0)
        count = math.ceil(room / stride - 1e-9) + 1
        return (length - 1) / 2 + np.linspace(-room / 2, room / 2, count)

    return np.array([(x, y, side) for y in line(height) for x in line(width)])
