"""Block regression (TN, E1): learn how each part of a face follows the room."""

from typing import Any, Self

import numpy as np

from dataset_curation.errors import UserError
from tfake.ambient.arrays import (
    Block,
    as_ambient,
    as_celsius,
    block_means,
    check_size,
    face_pixels,
    in_blocks,
)
from tfake.ambient.normalizer import GROUP, Normalizer, choose_reference

# Readings closer than this are one room, and what differs between them is mostly noise.
_SAME_ROOM = 0.5
# A face varies by a few tenths of a degree between sittings, which hides a smaller change of room.
_MIN_SPAN = 1.5
# A line is trusted beyond the fitted rooms by their span, up to this. A curve is for half as far.
_REACH = 4.0


class BlockRegression(Normalizer):
    """Per block, `f` is a polynomial through the origin in `ambient - reference`, and faces become
    `x - f`. It is fitted by least squares to the change between every two faces of one subject.

    `block` is height and width. A table (N, regions) has a block for each region.
    """

    METHOD = "regression"
    NEEDS_SUBJECTS = True
    FITTED = ("reference_", "coefficients_", "rooms_", "shape_")

    def __init__(
        self, block: Block = (20, 20), degree: int = 1, reference: float | None = None
    ) -> None:
        self.block, self.degree, self.reference = block, degree, reference

    def fit(self, X: Any, y: Any = None, ambient: Any = None) -> Self:
        """`y` names each face's subject. Without it, all are of one."""
        faces = as_celsius(X)
        ambient = as_ambient(ambient, len(faces))
        if self.degree not in range(1, 6):
            raise UserError(f"the degree must be from 1 to 5, not {self.degree}")
        if y is not None and len(y) != len(faces):
            raise UserError(f"there are {len(y)} subjects for {len(faces)} faces")
        subjects = np.unique(np.zeros(len(faces)) if y is None else y, return_inverse=True)[1]
        groups = [np.flatnonzero(subjects == each) for each in range(subjects.max() + 1)]
        groups = [rows for rows in groups if np.ptp(ambient[rows]) >= _SAME_ROOM]
        if max((np.ptp(ambient[rows]) for rows in groups), default=0) < _MIN_SPAN:
            raise UserError(
                "each subject was seen at a single ambient, or nearly so: "
                f"fit on people who were seen in rooms at least {_MIN_SPAN} °C apart"
            )
        rooms = ambient[np.concatenate(groups)]
        if _distinct(rooms) <= self.degree:
            raise UserError(
                f"degree {self.degree} needs {self.degree + 1} different ambients to fit on"
            )
        self.reference_ = choose_reference(self.reference, ambient, len(faces))
        self.rooms_, self.shape_ = np.array([rooms.min(), rooms.max()]), np.array(faces.shape[1:])
        self._within_reach(self.reference_[None], "reference")

        means = block_means(faces, self._block(faces))
        powers, flat = self._powers(ambient), means.reshape(len(faces), -1)
        normal, right = map(
            sum, zip(*(_pair_sums(powers[r], flat[r]) for r in groups), strict=True)
        )
        known = np.linalg.matrix_rank(normal) == self.degree
        if not known.any():
            raise UserError("no block shows one subject's face at enough different ambients")
        solved = np.linalg.solve(normal[known], right[known][..., None])[..., 0]  # type: ignore[index]
        # A block that was always background may hold a few face pixels later on.
        coefficients = np.tile(solved.mean(0), (len(known), 1))
        coefficients[known] = solved
        self.coefficients_ = coefficients.reshape(*means.shape[1:], self.degree)
        return self

    def transform(self, X: Any, ambient: Any = None, reference: Any = None) -> np.ndarray:
        self._check_fitted()
        faces = as_celsius(X)
        check_size(faces, self.shape_)
        ambient = self._within_reach(as_ambient(ambient, len(faces)), "ambient")
        reference = as_ambient(
            self.reference_ if reference is None else reference, len(faces), "reference"
        )
        powers = self._powers(self._within_reach(reference, "reference")) - self._powers(ambient)
        changes = np.einsum("nd,rcd->nrc", powers, self.coefficients_).astype(faces.dtype)
        (down, across), result = self._block(faces), np.empty(faces.shape, faces.dtype)
        for start in range(0, len(faces), GROUP):
            part = slice(start, start + GROUP)
            rows = in_blocks(faces[part], (down, faces.shape[2]))
            change = changes[part].repeat(across, axis=2)[:, :, None, None]
            np.add(rows, face_pixels(rows) * change, out=result[part].reshape(rows.shape))
        return result.reshape(np.shape(X))

    def _block(self, faces: np.ndarray) -> Block:
        return (1, 1) if faces.shape[1] == 1 else self.block

    def _powers(self, ambient: np.ndarray) -> np.ndarray:
        return (ambient - self.reference_)[:, None] ** np.arange(1, self.degree + 1)

    def _within_reach(self, rooms: np.ndarray, name: str) -> np.ndarray:
        low, high = self.rooms_
        beyond = np.maximum(low - rooms, rooms - high)
        if beyond.max() > min(_REACH, high - low) / min(self.degree, 2):
            raise UserError(
                f"the {name} of {rooms[beyond.argmax()]:g} °C is far outside the fitted range, "
                f"{low:g} to {high:g} °C"
            )
        return rooms


def _pair_sums(powers: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's normal equations over all pairs of one subject's faces, in linear time: a sum
    over the pairs of n faces is n times the sum over their deviations from the mean."""
    seen = np.isfinite(means).astype(float)
    means, count, totals = np.nan_to_num(means), seen.sum(0), seen.T @ powers
    squares = np.einsum("nb,nd,ne->bde", seen, powers, powers)
    normal = count[:, None, None] * squares - totals[:, :, None] * totals[:, None]
    right = count[:, None] * (means.T @ powers) - totals * means.sum(0)[:, None]
    # Rounding would leave a trace of a slope where there is only one room.
    informative = normal[:, 0, 0] > 1e-6 * np.maximum(count, 1) ** 2
    return normal * informative[:, None, None], right * informative[:, None]


def _distinct(rooms: np.ndarray) -> int:
    count, latest = 0, -np.inf
    for room in np.unique(rooms):
        if room - latest >= _SAME_ROOM:
            count, latest = count + 1, room
    return count
