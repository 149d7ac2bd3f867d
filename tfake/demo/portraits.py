"""Simulated faces: a cartoon head in three dimensions, drawn in RGB and in degrees."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from dataset_curation.faces.checks import CLASSES
from dataset_curation.images.geometry import moved, scaling, warp
from tfake.ambient.alignment import SHAPE, to_aligned
from tfake.conventions import mirror_order
from tfake.regions import ROWS

# Places on the aligned face, each with its number among the parts that a `RoomResponse` has.
_PLACES = [
    (29.5, 12, 0),
    (13, 46, 1),
    (46, 46, 1),
    (23, 30, 2),
    (36, 30, 2),
    (29.5, 42, 3),
    (29.5, 57.5, 4),
    (29.5, 71, 5),
]
# Degrees by which some classes differ from the skin around them.
_WARMER = {"brow": -1.5, "eye": -0.6, "interior": 0.8, "lip": -0.3}
# How far other classes lie along the way from the room's temperature to the skin's.
_INSULATED = {"background": 0.0, "hair": 0.6, "clothing": 0.65}


@dataclass(frozen=True)
class Portrait:
    """FaceSynthetics' three files. `veins` is the person's own pattern on the aligned face."""

    rgb: np.ndarray
    mask: np.ndarray
    points: np.ndarray
    veins: np.ndarray

    def celsius(self, parts: np.ndarray, ambient: float, random: np.random.Generator) -> np.ndarray:
        """A thermal frame in which the face's parts have these temperatures."""
        rows, columns = np.indices(self.mask.shape, np.float32)
        xs, ys = np.moveaxis(
            moved(np.dstack([columns, rows]), to_aligned(self.points)), 2, 0
        ).astype(np.float32)
        weights = np.stack([(16 + (xs - x) ** 2 + (ys - y) ** 2) ** -2 for x, y, _ in _PLACES])
        skin = np.tensordot(parts[[part for *_, part in _PLACES]], weights, 1) / weights.sum(0)
        skin += cv2.remap(self.veins, xs, ys, cv2.INTER_LINEAR)
        skin += np.array([_WARMER.get(row, 0) for row in ROWS])[self.mask]
        frame = (
            ambient
            + (skin - ambient) * np.array([_INSULATED.get(row, 1) for row in ROWS])[self.mask]
        )
        blurred = cv2.GaussianBlur(frame, (0, 0), len(frame) / 160)
        return (blurred + random.normal(0, 0.05, frame.shape)).astype(np.float32)


def draw_portrait(
    person: int, random: np.random.Generator, size: int = 128, turn: float = 25
) -> Portrait:
    """`person` fixes the shape, colours and veins. `random` gives a pose within `turn` degrees."""
    own = np.random.default_rng([person, 7])
    face = _face(own, opening=random.uniform(0, 0.14) * turn / 25)
    rotation = Rotation.from_euler(
        "yxz", random.uniform(-1, 1, 3) * (turn, turn / 2, turn / 2), degrees=True
    )
    large = 2 * size
    centre, scale = large * (0.5 + random.normal(0, 0.02, 2)), large * random.uniform(0.17, 0.21)

    def seen(points: np.ndarray) -> np.ndarray:
        return centre + scale * rotation.apply(points)[:, :2]

    mask = np.zeros((large, large), np.uint8)

    def paint(name: str, outline: np.ndarray, convex: bool = True) -> None:
        corners = outline.round().astype(np.int32)
        cv2.fillPoly(mask, [cv2.convexHull(corners) if convex else corners], CLASSES.index(name))

    width, points = face[16, 0], seen(face)
    skull = _ball((0, -0.5, -0.3), (width, 0.95, 0.95))
    paint("clothing", centre + scale * _ball((0, 2.9, 0), (own.uniform(1.8, 2.4), 1.4, 0))[:, :2])
    paint("hair", seen(_ball((0, -0.6, -0.45), (width + 0.12, own.uniform(1.0, 1.2), 1.05))))
    paint("neck", centre + scale * _ball((0, 1.0, 0), (0.62, 0.85, 0))[:, :2])
    for name, side in (("right_ear", -1), ("left_ear", 1)):
        paint(name, seen(_ball((side * (width + 0.05), -0.1, -0.5), (0.13, 0.28, 0.1))))
    paint("skin", np.r_[points, seen(skull[skull[:, 1] > -own.uniform(1.05, 1.3)])])
    for name, indices in (("right_brow", slice(17, 22)), ("left_brow", slice(22, 27))):
        brow, half_height = points[indices], np.array([0, 0.04 * scale])
        paint(name, np.r_[brow - half_height, brow[::-1] + half_height], convex=False)
    paint("right_eye", points[36:42])
    paint("left_eye", points[42:48])
    paint("nose", points[27:36])
    paint("top_lip", points[[*range(48, 55), 64, 63, 62, 61, 60]], convex=False)
    paint("bottom_lip", points[[*range(54, 60), 48, 60, 67, 66, 65, 64]], convex=False)
    paint("mouth_interior", points[60:68])

    rgb = _coloured(mask, own, random)
    for pupil in points[68:]:
        cv2.circle(
            rgb, pupil.round().astype(int).tolist(), round(0.06 * scale), (30, 25, 20), cv2.FILLED
        )
    half = scaling(0.5)
    veins = cv2.GaussianBlur(own.standard_normal(SHAPE, np.float32), (0, 0), 2.5)
    return Portrait(
        warp(rgb, half, (size, size)),
        warp(mask, half, (size, size), labels=True),
        moved(points, half).astype(np.float32),
        veins * np.float32(0.25 / veins.std()),
    )


def _face(own: np.random.Generator, opening: float) -> np.ndarray:
    """(70, 3) in half widths of a head: x to the right, y down, z towards the camera."""
    wide, long, apart, nose, lips = 1 + own.uniform(-1, 1, 5) * (0.08, 0.08, 0.08, 0.15, 0.15)
    along, arc = np.linspace(-np.pi / 2, 0, 9), np.linspace(0, 1, 5)
    eye = np.array(
        [(-0.19, 0), (-0.07, -0.075), (0.07, -0.075), (0.19, 0), (0.07, 0.065), (-0.07, 0.065)]
    )
    # The image's left half and the middle line. The right half is their mirror image.
    face = np.full((70, 3), np.nan)
    face[:9] = np.c_[
        wide * np.sin(along), (1.4 * long + opening) * np.cos(along) - 0.25, np.cos(along) - 0.5
    ]
    face[17:22] = np.c_[
        0.58 * arc - 0.73 * apart,
        -0.5 - 0.1 * np.sin(np.pi * arc**0.8) - 0.03 * arc,
        0.35 + 0.3 * arc,
    ]
    face[27:31] = np.c_[np.zeros(4), np.linspace(-0.3, 0.17 * nose, 4), np.linspace(0.65, 0.95, 4)]
    face[31:34] = np.add(
        [(-0.2 * nose, 0.1, 0.62), (-0.1 * nose, 0.13, 0.7), (0, 0.15, 0.75)], (0, 0.17 * nose, 0)
    )
    face[[*range(36, 42), 68]] = np.c_[np.r_[eye, [(0, 0)]] - (0.42 * apart, 0.28), np.full(7, 0.5)]
    mouth = {
        48: (-0.36, 0),
        49: (-0.22, -0.08),
        50: (-0.09, -0.11),
        51: (0, -0.1),
        57: (0, 0.13),
        58: (-0.1, 0.12),
    }
    mouth |= {
        59: (-0.23, 0.08),
        60: (-0.3, 0),
        61: (-0.1, -0.02),
        62: (0, -0.02),
        66: (0, 0.02),
        67: (-0.1, 0.02),
    }
    for number, (x, y) in mouth.items():
        face[number] = x * lips, 0.62 * long + y + opening * (y > 0), 0.68 + x / 2
    return np.where(np.isnan(face), face[mirror_order(70)] * (-1, 1, 1), face)


def _ball(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
    """Points all over an ellipsoid, whose hull is its outline from any side."""
    around, down = (
        each.flatten()
        for each in np.meshgrid(np.linspace(0, 2 * np.pi, 17), np.linspace(0, np.pi, 15))
    )
    return (
        np.c_[np.sin(down) * np.cos(around), np.cos(down), np.sin(down) * np.sin(around)] * radii
        + centre
    )


def _coloured(
    mask: np.ndarray, own: np.random.Generator, random: np.random.Generator
) -> np.ndarray:
    skin = np.array([240, 190, 160]) * own.uniform(0.45, 1)
    hair = own.uniform(10, 70) * np.array([1.3, 1, 0.8])
    colours = {
        "hair": hair,
        "brow": hair,
        "eye": (235, 235, 230),
        "nose": 0.87 * skin,
        "neck": 0.8 * skin,
    }
    colours |= {
        "lip": skin * (0.85, 0.55, 0.6),
        "interior": (50, 15, 15),
        "clothing": random.uniform(20, 230, 3),
    }
    table = np.array([colours.get(row, skin) for row in ROWS], np.float32)
    light, wall = (
        cv2.resize(random.random(shape, np.float32), mask.shape, interpolation=cv2.INTER_CUBIC)
        for shape in ((2, 2), (5, 5, 3))
    )
    return (
        np.where(mask[..., None], table[mask] * (0.7 + 0.35 * light[..., None]), 255 * wall)
        .clip(0, 255)
        .astype(np.uint8)
    )
