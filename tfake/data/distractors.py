"""Simulated warm things that are no faces, such as a mug or a radiator."""

import cv2
import numpy as np

from tfake.data.placement import log_uniform


def draw_distractor(size: int, random: np.random.Generator) -> np.ndarray:
    """(size, size) float32 in [0, 1]: a few warm shapes, or none, before a smooth background."""

    def field(cells: int | np.integer) -> np.ndarray:
        return cv2.resize(random.random((cells, cells), np.float32), (size, size), interpolation=2)

    image = field(random.integers(2, 6)) * random.uniform(0, 0.4)
    for number in range(random.choice([0, 1, 1, 1, 1, 2, 2, 3, 5])):
        centre = size * (0.5 + random.normal(0, 0.25 if number else 0.08, 2))
        sides = size * log_uniform(random, 0.15, 0.8) * random.uniform(0.7, 1.3, 2)
        box = tuple(centre), tuple(sides), random.uniform(0, 180)
        shape = np.zeros((size, size), np.uint8)
        if random.random() < 0.6:
            cv2.ellipse(shape, box, 255, cv2.FILLED, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(shape, cv2.boxPoints(box).astype(np.int32), 255, cv2.LINE_AA)
        if random.random() < 0.3:  # A handle.
            where = centre + sides / 2 * (random.choice([-1, 1]), 0)
            cv2.ellipse(shape, (tuple(where), tuple(sides / 2), 0), 255, max(size // 30, 1))
        warmth = random.uniform(0.5, 1) - random.uniform(0, 0.3) * field(random.integers(2, 7))
        image += (warmth - image) * shape / 255
    return image.clip(0, 1).astype(np.float32)
