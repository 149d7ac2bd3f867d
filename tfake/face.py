"""What a landmarker finds."""

from dataclasses import dataclass

import numpy as np

from tfake.conventions import bounds


@dataclass(frozen=True)
class Face:
    """`points` is (L, 2): x and y in pixels, with the centre of the first pixel at (0, 0).

    `uncertainty` is (L,): each point's standard deviation along either axis, in pixels. `doubt`
    is the network's mean variance in squared fractions of its window, the paper's score for
    rejection. `track` numbers the face through a video.
    """

    points: np.ndarray
    uncertainty: np.ndarray
    doubt: float
    track: int | None = None

    @property
    def box(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the points."""
        left, top, right, bottom = np.r_[self.points.min(0), self.points.max(0)].tolist()
        return left, top, right, bottom

    @property
    def extent(self) -> float:
        return float(bounds(self.points)[1])

    def overlaps(self, other: "Face") -> bool:
        """Whether the two are too close to be different faces."""
        first, second = np.reshape(self.box, (2, 2)), np.reshape(other.box, (2, 2))
        shared = (np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])).clip(0).prod()
        return bool(shared > 0.4 * min(np.ptp(first, axis=0).prod(), np.ptp(second, axis=0).prod()))
