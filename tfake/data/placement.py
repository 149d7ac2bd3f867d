"""Random placements of a square view on an image, as 3 x 3 matrices into the view."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from dataset_curation.schema import Schema
from tfake.conventions import bounds
from thermalgen.data.augment import Range


class Placement(Schema):
    """Degrees either way, and ranges of the view's area over the image's and of its aspect.

    The defaults are appendix B.2's.
    """

    rotation: Annotated[float, Field(ge=0, le=180)] = 45.0
    shear: Annotated[float, Field(ge=0, le=45)] = 7.0
    area: Range = (0.4, 2.0)
    aspect: Range = (3 / 4, 4 / 3)
    flip: bool = False

    def distortion(self, random: np.random.Generator) -> np.ndarray:
        """A 2 x 2 matrix that keeps areas. Its determinant is negative if it flips."""
        turn, slant = np.radians(random.uniform(-1, 1, 2) * (self.rotation, self.shear))
        wide = log_uniform(random, *self.aspect) ** 0.5
        mirror = -1 if self.flip and random.random() < 0.5 else 1
        rotation = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
        return rotation @ [[1, math.tan(slant)], [0, 1]] @ np.diag([mirror / wide, wide])

    def anywhere(
        self, shape: tuple[int, ...], size: int, random: np.random.Generator
    ) -> np.ndarray:
        """A resized crop: before it turns, it lies within the image, or the image within it."""
        sides = np.array(shape[1::-1])
        side = math.sqrt(sides.prod() * log_uniform(random, *self.area))
        centre = (sides - 1 + random.uniform(-1, 1, 2) * (sides - side)) / 2
        linear = self.distortion(random)
        return view_matrix(linear, linear @ centre, side, size)

    def around(
        self, points: np.ndarray, margin: float, size: int, random: np.random.Generator
    ) -> np.ndarray:
        """A view that frames `points` about as a refinement does: `margin` times their extent."""
        linear = self.distortion(random)
        centre, extent = bounds(points @ linear.T)
        side = float(extent) * margin * math.exp(random.normal(0, 0.16))
        return view_matrix(linear, centre + random.normal(0, 0.06, 2) * side, side, size)

    def apart_from(
        self, points: np.ndarray, shape: tuple[int, ...], size: int, random: np.random.Generator
    ) -> np.ndarray | None:
        """A view that is centred within the image and clear of `points`, if one can be found."""
        middle, extent = bounds(points)
        for _ in range(10):
            centre, side = random.uniform(0, shape[1::-1]), extent * log_uniform(random, 0.4, 1.5)
            if np.hypot(*(centre - middle)) > 0.55 * (side + extent):
                linear = self.distortion(random)
                return view_matrix(linear, linear @ centre, side, size)
        return None


def view_matrix(linear: np.ndarray, centre: np.ndarray, side: float, size: int) -> np.ndarray:
    """The view of `size` pixels on the square around `centre`, in the space after `linear`."""
    matrix = np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear * size / side, (size - 1) / 2 - centre * size / side
    return matrix


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))
