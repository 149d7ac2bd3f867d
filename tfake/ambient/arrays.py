"""Faces and room temperatures as arrays, checked to be what they are taken for."""

from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.sequences import Frame
from dataset_curation.images.thermal import ThermalImage

Block = tuple[int, int]
# The chapter's faces lie on 0.000001 °C, and other people's on 0.
_BACKGROUND = 1e-3
_SKIN, _ROOM = (10.0, 45.0), (-30.0, 50.0)


def face_pixels(faces: np.ndarray) -> np.ndarray:
    return np.abs(faces) > _BACKGROUND


def as_faces(values: Any) -> np.ndarray:
    """(N, H, W) floats, from that or from a table (N, regions)."""
    try:
        faces = np.asarray(values)
    except ValueError:
        raise UserError("the faces differ in size: align them first") from None
    if faces.dtype.kind not in "uif" or faces.ndim not in (2, 3) or not faces.size:
        raise UserError(
            f"faces must be numbers of shape (N, H, W), not {faces.dtype} {faces.shape}"
        )
    faces = faces if faces.dtype in (np.float32, np.float64) else faces.astype(np.float32)
    return faces[:, None] if faces.ndim == 2 else faces


def is_one_face(values: np.ndarray, *rooms: Any) -> bool:
    """Two dimensions are an image, unless each row has a room of its own."""
    return values.ndim == 1 or (values.ndim == 2 and not any(map(np.ndim, rooms)))


def as_celsius(values: Any, mask: np.ndarray | None = None) -> np.ndarray:
    """Likewise, refusing faces that are not in degrees Celsius."""
    faces = as_faces(values)
    if getattr(values, "dtype", None) == np.uint8:
        raise UserError("8-bit images are not radiometric, and this needs degrees Celsius")
    flat = faces.reshape(len(faces), -1)
    # A few hundred pixels tell the unit, and a prime step does not follow the columns.
    step = 13 if flat.shape[1] > 2000 and mask is None else 1
    sample = flat[:, ::step]
    inside = face_pixels(sample) if mask is None else mask.reshape(flat.shape)
    with np.errstate(invalid="ignore"):
        means = np.where(inside, sample, 0).sum(1) / inside.sum(1)
    for number in np.flatnonzero(~((means >= _SKIN[0]) & (means <= _SKIN[1])))[:1]:
        which = f"face {number}" if len(faces) > 1 else "the face"
        if np.isnan(means[number]):
            raise UserError(f"{which} has no valid pixels")
        raise UserError(
            f"{which} averages {means[number]:.1f}, {_diagnosis(means[number], 'skin')}"
        )
    return faces


def as_ambient(values: Any, count: int, name: str = "ambient") -> np.ndarray:
    """(count,) degrees Celsius, from one value or from one for each face."""
    try:
        ambient = np.broadcast_to(np.asarray(values, float), count)
    except (TypeError, ValueError):
        raise UserError(
            f"{name} must be one temperature, or one for each of {count} faces"
        ) from None
    for number in np.flatnonzero(~((ambient >= _ROOM[0]) & (ambient <= _ROOM[1])))[:1]:
        which = f" of face {number}" if np.size(values) > 1 else ""
        if np.isnan(ambient[number]):
            raise UserError(f"the {name} temperature{which} is missing")
        cause = _diagnosis(ambient[number], "a room")
        raise UserError(f"the {name} temperature{which} is {ambient[number]:g}, {cause}")
    return ambient


def in_blocks(faces: np.ndarray, block: Block) -> np.ndarray:
    """(N, H, W) seen as (N, rows of blocks, block height, columns of blocks, block width)."""
    if np.shape(block) != (2,):
        raise UserError(f"a block is a height and a width, not {block!r}")
    (count, height, width), (down, across) = faces.shape, block
    if min(block) < 1 or height % down or width % across:
        raise UserError(f"blocks of {down} x {across} do not divide faces of {height} x {width}")
    return faces.reshape(count, height // down, down, width // across, across)


def block_means(faces: np.ndarray, block: Block) -> np.ndarray:
    """(N, rows, columns): the mean of each block's face pixels, or NaN if it has none."""
    blocks = in_blocks(faces, block)
    inside = face_pixels(blocks)
    with np.errstate(invalid="ignore"):
        return np.where(inside, blocks, 0).sum((2, 4), dtype=float) / inside.sum((2, 4))


def filled(faces: np.ndarray) -> np.ndarray:
    """With each face's mean outside it, so that the outline of a mask decides nothing.

    In degrees, a step from 0 to skin would outweigh all the rest. In an 8-bit picture, 0 is only
    the darkest level, and stays.
    """
    known = np.isfinite(faces)
    if _SKIN[0] < np.fmax.reduce(faces, axis=None) < 2 * _SKIN[1]:
        known &= face_pixels(faces)
    if known.all():
        return faces
    means = np.where(known, faces, 0).sum((1, 2)) / known.sum((1, 2)).clip(1)
    return np.where(known, faces, means[:, None, None]).astype(faces.dtype)


def require_degrees(frame: Frame) -> None:
    """Refuse a frame without degrees, or whose cooler parts are too hot for people to be there."""
    # Eight bits hold degrees only by a scale, whatever unit was given for the files beside them.
    if not isinstance(frame, ThermalImage) or (frame.stored.dtype == np.uint8 and frame.scale == 1):
        raise UserError("is an 8-bit picture, not radiometric, so it holds no temperatures")
    if frame.unit == "counts":
        raise UserError("holds numbers of no known unit: give --unit, and any --scale and --offset")
    sample = frame.crop(slice(None, None, 4), slice(None, None, 4))
    values = sample.values[face_pixels(sample.stored)]
    if values.size and (cool := np.percentile(values, 10)) > _ROOM[1]:
        raise UserError(f"is nearly all above {cool:.0f}, {_diagnosis(cool, 'a room')}")


def check_size(faces: np.ndarray, fitted: Any) -> None:
    if faces.shape[1:] != tuple(fitted):
        raise UserError(
            f"this was fitted on faces of {tuple(map(int, fitted))}, not {faces.shape[1:]}"
        )


def _diagnosis(value: float, what: str) -> str:
    if 230 < value < 340:
        return "which looks like kelvin, not Celsius"
    if 50 < value < 115:
        return "which looks like Fahrenheit, not Celsius"
    return f"which is not {what} in degrees Celsius"
