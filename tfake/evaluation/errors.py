"""Normalized mean errors between two sets of points."""

from collections.abc import Sequence

import numpy as np

from tfake.conventions import OUTER_EYE_CORNERS, ibug_indices
from tfake.face import Face


def can_compare(first: int, second: int) -> bool:
    return first == second or bool(ibug_indices(first) and ibug_indices(second))


def comparable(points: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both as they are, or where their conventions differ, the iBUG points that they share."""
    if len(points) == len(truth):
        return points, truth
    ours, theirs = ibug_indices(len(points)), ibug_indices(len(truth))
    shared = min(len(ours), len(theirs))
    return points[ours[:shared]], truth[theirs[:shared]]


def nme_by_box(points: np.ndarray, truth: np.ndarray) -> float:
    """The mean distance, over the mean of the width and height of the truth's box."""
    points, truth = comparable(points, truth)
    return float(np.linalg.norm(points - truth, axis=1).mean() / np.ptp(truth, axis=0).mean())


def nme_by_eyes(points: np.ndarray, truth: np.ndarray) -> float:
    """Over the distance between the outer eye corners. NaN for a convention without both."""
    if not (indices := ibug_indices(len(truth))):
        return np.nan
    left, right = truth[[indices[corner] for corner in OUTER_EYE_CORNERS]]
    points, truth = comparable(points, truth)
    return float(np.linalg.norm(points - truth, axis=1).mean() / np.linalg.norm(left - right))


def face_at(faces: Sequence[Face], truth: np.ndarray) -> Face | None:
    """The surest of the faces that lie on the true one. Others may be unlabelled bystanders."""
    true_face = Face(truth, np.zeros(len(truth)), 0.0)
    return min(filter(true_face.overlaps, faces), key=lambda face: face.doubt, default=None)
