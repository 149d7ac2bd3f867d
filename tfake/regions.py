"""The classes of a face's mask, and the temperatures that the paper expects of them (Table 5)."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from dataset_curation.faces.checks import CLASSES
from dataset_curation.images.thermal import FACE_WINDOW

# Degrees Celsius when cold and when warm. The paper's "< 20" is the bottom of the scale.
TABLE_5 = {
    "background": (20, 20),
    "glasses": (20, 20),
    "skin": (33, 35),
    "nose": (31.5, 35),
    "eye": (34, 35),
    "brow": (31, 34),
    "ear": (32, 35),
    "interior": (35, 35),
    "lip": (32.5, 35),
    "neck": (34, 35),
    "hair": (30, 30),
    "beard": (31, 32),
    "clothing": (30, 32),
    "headwear": (28, 28),
    "facewear": (28, 28),
}
# Each class's row of that table.
ROWS = [name.rpartition("_")[2] for name in CLASSES]
_GLASSES = CLASSES.index("glasses")
_AROUND = ("background", "neck", "hair", "clothing", "headwear")


def reference_celsius(conditions: Sequence[str]) -> np.ndarray:
    """(conditions, classes)."""
    columns = [("cold", "warm").index(condition) for condition in conditions]
    return np.array([TABLE_5[row] for row in ROWS], np.float32).T[columns]


def to_scale(celsius: np.ndarray) -> np.ndarray:
    return (celsius - FACE_WINDOW[0]) / (FACE_WINDOW[1] - FACE_WINDOW[0])


def to_celsius(scaled: np.ndarray) -> np.ndarray:
    return FACE_WINDOW[0] + scaled * (FACE_WINDOW[1] - FACE_WINDOW[0])


def person(mask: np.ndarray) -> np.ndarray:
    """Pixels of no known class count too, since most of them lie between two parts of the body."""
    return mask != CLASSES.index("background")


def face_only(mask: np.ndarray) -> np.ndarray:
    """What is left of a person in a segmented face: no hair, neck or clothes."""
    return _among(mask, (name for name in CLASSES if name not in _AROUND))


def fill_glasses(mask: np.ndarray) -> np.ndarray:
    """Masks outline only the frame, but the lenses block heat too."""
    frame = (mask == _GLASSES).astype(np.uint8)
    if not frame.any():
        return mask
    # Thin rims are broken here and there, and would not hold the fill.
    closed = cv2.morphologyEx(frame, cv2.MORPH_CLOSE, np.ones((len(mask) // 128 * 2 + 1,) * 2))
    outlines, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(mask.copy(), outlines, -1, _GLASSES, cv2.FILLED)


def _among(mask: np.ndarray, names: Iterable[str]) -> np.ndarray:
    table = np.zeros(256, bool)
    table[[CLASSES.index(name) for name in names]] = True
    return table[mask]
