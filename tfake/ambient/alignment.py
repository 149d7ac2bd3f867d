"""Geometric normalization: from a frame and its landmarks to an upright face of 80 x 60."""

import cv2
import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.geometry import moved, scaling, warp
from tfake.ambient.arrays import face_pixels
from tfake.conventions import as_ibug

SHAPE = 80, 60
# Groups of iBUG's points, and the (x, y) where their means go: eyes, base of the nose, mouth.
_ANCHORS = [range(36, 42), range(42, 48), range(31, 36), range(48, 60)]
_PLACES = np.array([(17.5, 30.0), (41.5, 30.0), (29.5, 47.0), (29.5, 57.5)])
_JAW, _BROWS = slice(0, 17), slice(17, 27)
# The forehead ends this many pixels of the aligned face above the brows.
_FOREHEAD = 14


def align(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(80, 60) float32 in the unit of the frame's (H, W) `values`, with NaN outside the face.

    `points` are one face's 68, 70, 73 or 478 landmarks.
    """
    matrix = to_aligned(points)
    values = np.asarray(values, np.float32)
    if values.ndim != 2:
        raise UserError(f"a thermal frame is (H, W), not {values.shape}")
    placed = moved(as_ibug(points), matrix)
    outline = np.r_[placed[_JAW], placed[_BROWS] - (0, _FOREHEAD)].clip(-1e4, 1e4)
    hull = cv2.convexHull(outline.round().astype(np.int32))
    # Pulled in, because the jaw's points lie on the edge, where pixels are part background.
    inside = cv2.erode(cv2.fillConvexPoly(np.zeros(SHAPE, np.uint8), hull, 1), None, iterations=2)
    return np.where(inside, _resampled(values, np.isfinite(values), matrix), np.nan)


def to_aligned(points: np.ndarray) -> np.ndarray:
    """The shift, turn and scale that best put a face's eyes, nose and mouth in their places."""
    ibug = as_ibug(np.asarray(points, float))
    # As complex numbers, the least-squares similarity is one division.
    ours = np.array([ibug[group].mean(0) for group in _ANCHORS]) @ [1, 1j]
    theirs = _PLACES @ [1, 1j]
    centred = ours - ours.mean()
    if not np.abs(centred).max() > 0.5:
        raise UserError("the landmarks coincide, or are not numbers")
    factor = np.vdot(centred, theirs) / np.vdot(centred, centred)
    shift = theirs.mean() - factor * ours.mean()
    return np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )


def fitted(celsius: np.ndarray) -> np.ndarray:
    """A face that is aligned already, at 80 x 60. Its background is not mixed into its edge."""
    if celsius.shape == SHAPE:
        return np.where(face_pixels(celsius), celsius, np.nan)
    return _resampled(celsius, face_pixels(celsius), scaling(np.divide(SHAPE, celsius.shape)[::-1]))


def _resampled(values: np.ndarray, valid: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    layers = np.dstack([np.where(valid, values, 0), valid]).astype(np.float32)
    sums, weights = np.moveaxis(warp(layers, matrix, SHAPE), 2, 0)
    return sums / np.where(weights > 0.5, weights, np.nan)
