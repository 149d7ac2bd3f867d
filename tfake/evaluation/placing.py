"""Test images placed at random in a camera-sized frame."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dataset_curation.images.drawing import as_picture, with_points
from dataset_curation.images.geometry import moved, warp
from dataset_curation.images.sequences import Frame
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.shards.faces import StoredFace
from tfake.conventions import bounds
from tfake.data.placement import Placement, log_uniform, view_matrix
from tfake.face import Face
from tfake.frames import brightness

FRAME = 512, 640
EXTENTS = 60.0, 260.0
_TURN = Placement(rotation=30, shear=0, aspect=(1, 1))


@dataclass(frozen=True)
class Trial:
    """An image to search, and its true points by convention."""

    frame: Frame
    points: dict[int, np.ndarray]


def trials(face: StoredFace, placements: int, seed: int = 0) -> Iterator[Trial]:
    """The image as it is, or that many placements of it: turned by up to 30 degrees, with the face
    60 to 260 pixels across and inside a frame of 640 x 512. A faceless image is placed likewise."""
    if not placements:
        yield Trial(face.image, face.points)
    for number in range(placements):
        yield placed(face, np.random.default_rng([seed, zlib.crc32(face.name.encode()), number]))


def placed(face: StoredFace, random: np.random.Generator) -> Trial:
    image = face.image
    pixels = image.values.astype(np.float32) if isinstance(image, ThermalImage) else image
    middle = np.array([[0.35], [0.65]]) * pixels.shape[1::-1]
    linear = _TURN.distortion(random)
    centre, extent = bounds(next(iter(face.points.values()), middle) @ linear.T)
    wanted = log_uniform(random, *EXTENTS)
    place = random.uniform(wanted / 2, np.array(FRAME[::-1]) - wanted / 2)
    matrix = np.c_[linear * wanted / extent, place - centre * wanted / extent]
    points = {count: moved(each, matrix) for count, each in face.points.items()}
    if not isinstance(image, ThermalImage):
        return Trial(warp(pixels, matrix, FRAME), points)
    # The frame around it is as cold as its coldest pixel.
    coldest = np.nanmin(pixels)
    return Trial(ThermalImage(warp(pixels - coldest, matrix, FRAME) + coldest, image.unit), points)


def close_up(frame: Frame, truth: np.ndarray, face: Face | None, side: int = 160) -> np.ndarray:
    """A picture of the true face's surroundings, with the points that were found."""
    centre, extent = bounds(truth)
    view = view_matrix(np.eye(2), centre, 1.6 * float(extent), side)
    picture = as_picture(warp(brightness(frame), view, (side, side)))
    return picture if face is None else with_points(picture, moved(face.points, view))
