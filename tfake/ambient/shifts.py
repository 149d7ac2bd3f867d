"""The two normalizations that learn nothing: the maximin model, and a constant offset."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from dataset_curation.errors import UserError
from tfake.ambient.arrays import as_ambient, as_celsius, face_pixels, is_one_face
from tfake.ambient.normalizer import GROUP, Normalizer, choose_reference

# The chapter's rooms differ by 5 °C, and CHARLOTTE's by 7.
_MAX_CHANGE = 12.0


def maximin(celsius: Any, ambient: Any, reference: Any, mask: Any = None) -> np.ndarray:
    """Faces as they would be in a room at `reference` (TMN, E9 and E10).

    Each face pixel becomes `x + (reference - ambient) * (max - x) / (max - min)`, so the coolest
    follows the room and the warmest stays. `celsius` is a batch (N, H, W), one face (H, W), or one
    face's regions (R,); with an ambient for each row, it is a table (N, R). Without a `mask`,
    the face is every pixel that is neither NaN nor 0. A flat face is refused.
    """
    return _apply(_checked_maximin, celsius, ambient, reference, mask)


def shift_by_maximin(celsius: np.ndarray, change: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The same with no checks, for (..., H, W) and a change each. A flat face stays as it is."""
    return _shifted(celsius, change, mask)[0]


class _Shift(Normalizer):
    """Fitting only settles the `reference`. If that is given, there is no need to fit."""

    FITTED = ("reference_",)
    SHIFT: ClassVar[Callable]

    def __init__(self, reference: float | None = None) -> None:
        self.reference = reference

    def fit(self, X: Any, y: Any = None, ambient: Any = None) -> Self:
        self.reference_ = choose_reference(self.reference, ambient, len(X))
        return self

    def transform(self, X: Any, ambient: Any = None, reference: Any = None) -> np.ndarray:
        if len(X) > 1 and ambient is not None and is_one_face(np.asarray(X), ambient, reference):
            raise UserError("give one face as face[None], or a table with an ambient for each row")
        ambient = as_ambient(ambient, len(X))
        target = self.room() if reference is None else reference
        return _apply(type(self).SHIFT, X, ambient, target, None)

    def _fitted(self) -> dict[str, np.ndarray]:
        if self.reference is None:
            return super()._fitted()
        return {"reference_": choose_reference(self.reference, None, 1)}


def _apply(shift: Callable, celsius: Any, ambient: Any, reference: Any, mask: Any) -> np.ndarray:
    values = np.asarray(celsius)
    batch = values[None] if is_one_face(values, ambient, reference) else values
    if mask is not None:
        try:
            mask = np.broadcast_to(np.asarray(mask, bool), batch.shape) & np.isfinite(batch)
        except ValueError:
            raise UserError(
                f"the mask is {np.shape(mask)}, but the faces are {values.shape}"
            ) from None
    faces = as_celsius(batch, mask)
    change = as_ambient(reference, len(faces), "reference") - as_ambient(ambient, len(faces))
    if (most := np.abs(change).max()) > _MAX_CHANGE:
        raise UserError(
            f"an ambient lies {most:.1f} °C from the reference, far outside the {_MAX_CHANGE:g} °C "
            "for which this can be trusted"
        )
    result = np.empty_like(faces)
    for start in range(0, len(faces), GROUP):
        part = slice(start, start + GROUP)
        inside = face_pixels(faces[part]) if mask is None else mask.reshape(faces.shape)[part]
        result[part] = shift(faces[part], change[part], inside, start)
    return result.reshape(values.shape)


def _offset(faces: np.ndarray, change: np.ndarray, mask: np.ndarray, _start: int) -> np.ndarray:
    return faces + mask * change[:, None, None].astype(faces.dtype)


def _checked_maximin(
    faces: np.ndarray, change: np.ndarray, mask: np.ndarray, start: int
) -> np.ndarray:
    result, flat = _shifted(faces, change, mask)
    if flat.any():
        raise UserError(
            f"face {start + flat.argmax()} is flat, so maximin has no range to weigh by"
        )
    return result


def _shifted(
    celsius: np.ndarray, change: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    face = np.where(mask, celsius, np.nan)
    high = np.fmax.reduce(face, axis=(-2, -1), keepdims=True)
    span = high - np.fmin.reduce(face, axis=(-2, -1), keepdims=True)
    flat = ~(span > 1e-4)
    np.subtract(high, face, out=face)
    face *= (change[..., None, None] / np.where(flat, np.inf, span)).astype(face.dtype)
    face += celsius
    return np.where(mask, face, celsius), flat


class Maximin(_Shift):
    """`maximin` as an estimator."""

    METHOD, SHIFT = "maximin", _checked_maximin


class ConstantOffset(_Shift):
    """The baseline: every face pixel follows the room one for one."""

    METHOD, SHIFT = "offset", _offset
