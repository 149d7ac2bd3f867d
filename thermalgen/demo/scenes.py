"""Simulated street scenes in which heat follows the object, not its brightness.

Every object gets a random brightness, so only its hue and shape tell how warm it is.
"""

import colorsys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

STYLES = ("day", "night")
SIZE = 96


@dataclass(frozen=True)
class Material:
    """`heat` is the thermal intensity in each of `STYLES`."""

    hue: float
    saturation: float
    heat: tuple[float, float]


# By day the sun heats the road and walls, while water stays cool. At night they cool, and the
# water holds its warmth. People and engines are warm in both.
MATERIALS = {
    "sky": Material(0.55, 0.35, (0.15, 0.03)),
    "grass": Material(0.22, 0.6, (0.5, 0.15)),
    "road": Material(0.0, 0.0, (0.8, 0.3)),
    "water": Material(0.65, 0.8, (0.2, 0.6)),
    "wall": Material(0.1, 0.5, (0.7, 0.4)),
    "tree": Material(0.38, 0.85, (0.35, 0.25)),
    "car": Material(0.8, 0.7, (0.6, 0.75)),
    "person": Material(0.0, 0.85, (0.95, 0.95)),
}


def scene_layout(random: np.random.Generator) -> np.ndarray:
    """(SIZE, SIZE) uint8: each pixel's index in `MATERIALS`."""
    index = {name: number for number, name in enumerate(MATERIALS)}
    layout = Image.new("L", (SIZE, SIZE), index["sky"])
    pen = ImageDraw.Draw(layout)

    def between(low: float, high: float) -> float:
        return random.uniform(low, high) * SIZE

    def standing(bottom: float, width: float, height: float) -> tuple[float, float, float, float]:
        left = between(-0.05, 1.05) - width / 2
        return left, bottom - height, left + width, bottom

    horizon, kerb = between(0.25, 0.45), between(0.6, 0.75)
    pen.rectangle((0, horizon, SIZE, SIZE), index["grass"])
    pen.ellipse(standing(kerb, between(0.3, 0.6), between(0.15, 0.25)), index["water"])
    pen.rectangle((0, kerb, SIZE, kerb + between(0.18, 0.3)), index["road"])
    for _ in range(random.integers(1, 3)):
        pen.rectangle(standing(horizon + 4, between(0.2, 0.35), between(0.2, 0.35)), index["wall"])
    for _ in range(random.integers(1, 3)):
        pen.ellipse(standing(horizon + 14, between(0.2, 0.3), between(0.22, 0.32)), index["tree"])
    car = standing(kerb + between(0.1, 0.18), between(0.25, 0.35), between(0.14, 0.18))
    pen.rounded_rectangle(car, 4, index["car"])
    for _ in range(random.integers(1, 3)):
        pen.ellipse(
            standing(between(0.6, 1), between(0.1, 0.13), between(0.25, 0.33)), index["person"]
        )
    return np.asarray(layout)


def photograph(layout: np.ndarray, random: np.random.Generator) -> Image.Image:
    colours = [
        colorsys.hsv_to_rgb(
            (m.hue + random.normal(0, 0.015)) % 1, m.saturation, random.uniform(0.35, 1)
        )
        for m in MATERIALS.values()
    ]
    return _capture(np.array(colours)[layout], random)


def thermogram(layout: np.ndarray, style: str, random: np.random.Generator) -> Image.Image:
    heat = np.array([material.heat[STYLES.index(style)] for material in MATERIALS.values()])
    return _capture(heat[layout], random).filter(ImageFilter.GaussianBlur(1.2))


def write_scenes(folder: Path, style: str, count: int, seed: int) -> None:
    """Fill `folder/rgb` and `folder/thermal`. A seed gives the same photographs in every style."""
    for side in ("rgb", "thermal"):
        (folder / side).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        random = np.random.default_rng([seed, number])
        layout = scene_layout(random)
        photograph(layout, random).save(folder / "rgb" / f"{number:04d}.png")
        thermogram(layout, style, random).save(folder / "thermal" / f"{number:04d}.png")


def _capture(values: np.ndarray, random: np.random.Generator) -> Image.Image:
    noisy = values + random.normal(0, 0.01, values.shape)
    return Image.fromarray((noisy.clip(0, 1) * 255).round().astype(np.uint8))
