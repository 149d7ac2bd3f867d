"""Landmark conventions, each known by its number of points.

70 is FaceSynthetics' (iBUG's 68 and the pupils), 478 MediaPipe's, 73 and 43 CHARLOTTE's frontal
and profile ones, and 54 SF-TL54's.
"""

import numpy as np

from dataset_curation.errors import UserError

_SWAPS = [
    *((n, 16 - n) for n in range(8)),
    *((n, 43 - n) for n in range(17, 22)),
    *[(31, 35), (32, 34), (36, 45), (37, 44), (38, 43), (39, 42), (40, 47), (41, 46)],
]
_LIP_SWAPS = [(48, 54), (49, 53), (50, 52), (55, 59), (56, 58), (60, 64), (61, 63), (65, 67)]
_MIRRORS = {
    54: [*_SWAPS, (48, 50)],
    68: _SWAPS + _LIP_SWAPS,
    70: [*_SWAPS, *_LIP_SWAPS, (68, 69)],
}
# MediaPipe's nearest point to each of iBUG's.
_MESH = [
    *(127, 234, 93, 132, 58, 136, 150, 176, 152, 400, 379, 365, 288, 361, 323, 454, 356),
    *(70, 63, 105, 66, 107, 336, 296, 334, 293, 300),
    *(168, 197, 5, 4, 75, 97, 2, 326, 305),
    *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),
    *(61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87),
]
# Where iBUG's points, from the first on, are found in each convention.
_IBUG = {54: range(48), 68: range(68), 70: range(68), 73: range(68), 468: _MESH, 478: _MESH}
OUTER_EYE_CORNERS = 36, 45


def mirror_order(count: int) -> np.ndarray:
    """Which point takes each one's place when the image is flipped."""
    if count not in _MIRRORS:
        raise UserError(f"{count} points have no known mirror image: set augment.flip=false")
    order = np.arange(count)
    for one, other in _MIRRORS[count]:
        order[[one, other]] = other, one
    return order


def ibug_indices(count: int) -> list[int]:
    """Empty for a convention that shares no known points with iBUG's."""
    return list(_IBUG.get(count, []))


def as_ibug(values: np.ndarray) -> np.ndarray:
    """The rows, one for each point, that stand for iBUG's 68."""
    indices = ibug_indices(len(values))
    if len(indices) != 68:
        raise UserError(f"this needs 68, 70, 73 or 478 points, not {len(values)}")
    return values[indices]


def bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the longer side of the box around (..., L, 2) points."""
    low, high = points.min(axis=-2), points.max(axis=-2)
    return (low + high) / 2, (high - low).max(axis=-1)
