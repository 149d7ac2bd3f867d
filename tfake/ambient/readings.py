"""Skin temperatures of a face's regions, from a frame in degrees and the face's landmarks."""

from dataclasses import dataclass

import numpy as np

from dataset_curation.images.geometry import moved
from tfake.ambient.alignment import align, to_aligned
from tfake.ambient.normalizer import Normalizer
from tfake.conventions import as_ibug
from tfake.face import Face

# Cameras' makers ask for a spot of 3 x 3 pixels.
_MIN_PIXELS = 9
# A side of the face that looks narrower than this share of the other is seen too much edge-on.
_TURNED_AWAY = 0.4
# Skin does not vary so much within one region, in °C. An edge with something else does.
_MIXED = 5.0


@dataclass(frozen=True)
class Region:
    """A disc around a weighted mean of iBUG's points, with a radius in eye-to-eye distances.

    Its reading is a `percentile` of its pixels. `covered` is how far below the face's warmest skin
    that may lie, in °C, before it is taken for hair, glasses or the background. `side` is 0 or 1
    for a region that turns out of sight with the image's left or right half of the face.
    """

    weights: dict[int, float]
    radius: float
    covered: float
    side: int | None = None
    percentile: float = 50


# Left and right are the image's.
REGIONS = {
    "forehead": Region({21: 0.65, 22: 0.65, 33: -0.3}, 0.2, covered=4),
    "left_eye_corner": Region({39: 0.8, 27: 0.2}, 0.14, covered=3, side=0, percentile=90),
    "right_eye_corner": Region({42: 0.8, 27: 0.2}, 0.14, covered=3, side=1, percentile=90),
    "nose": Region({30: 0.7, 29: 0.3}, 0.15, covered=13),
    "left_cheek": Region({2: 0.35, 31: 0.35, 41: 0.15, 48: 0.15}, 0.2, covered=9, side=0),
    "right_cheek": Region({14: 0.35, 35: 0.35, 46: 0.15, 54: 0.15}, 0.2, covered=9, side=1),
    "mouth": Region({51: 0.5, 57: 0.5}, 0.2, covered=3.5),
}


@dataclass(frozen=True)
class Readings:
    """Degrees Celsius by region, and for each region that has none the reason."""

    celsius: dict[str, float]
    empty: dict[str, str]


def read_regions(celsius: np.ndarray, face: Face) -> Readings:
    points, uncertainty = as_ibug(face.points), as_ibug(face.uncertainty)
    discs = _discs(points)
    pixels = {name: _inside(celsius, *disc) for name, disc in discs.items()}
    seen = np.concatenate([each[np.isfinite(each)] for each in pixels.values()])
    warmest = np.percentile(seen, 95) if seen.size else np.nan
    # Measured across the face's own axis, so that tilting the head changes nothing.
    across = moved(points[[1, 28, 15]], to_aligned(points))[:, 0]
    widths = np.diff(across)
    readings = Readings({}, {})
    for name, region in REGIONS.items():
        values, radius = pixels[name], discs[name][1]
        known = values[np.isfinite(values)]
        doubt = np.average(
            uncertainty[list(region.weights)], weights=np.abs([*region.weights.values()])
        )
        if len(values) < _MIN_PIXELS:
            readings.empty[name] = "too small"
        elif len(known) < 0.8 * len(values):
            readings.empty[name] = "outside the frame or not measured"
        elif doubt > 1.5 * radius:
            readings.empty[name] = "too uncertain"
        elif (
            region.side is not None and widths[region.side] < _TURNED_AWAY * widths[1 - region.side]
        ):
            readings.empty[name] = "turned away"
        else:
            low, value, high = np.percentile(known, [25, region.percentile, 75])
            if value < warmest - region.covered or high - low > _MIXED:
                readings.empty[name] = "covered"
            else:
                readings.celsius[name] = float(value)
    # A nose or a cheek may be truly cold, but a mask over the mouth covers them too.
    if readings.empty.get("mouth") == "covered":
        for name in ("nose", "left_cheek", "right_cheek"):
            if readings.celsius.get(name, np.inf) < warmest - REGIONS["mouth"].covered:
                del readings.celsius[name]
                readings.empty[name] = "covered"
    return readings


def normalize_readings(
    readings: Readings, celsius: np.ndarray, face: Face, normalizer: Normalizer, ambient: float
) -> dict[str, float]:
    """Each reading, moved as `normalizer` moves that part of the aligned face."""
    aligned = align(celsius, face.points)
    # Glasses and background are not skin, and would stretch the range that maximin weighs by.
    aligned[aligned < min(min(readings.celsius.values()), np.nanmedian(aligned) - 3) - 2] = np.nan
    change = normalizer.faces(aligned[None], ambient)[0] - aligned
    discs, normalized = _discs(moved(as_ibug(face.points), to_aligned(face.points))), {}
    for name, value in readings.celsius.items():
        before, moves = (_inside(each, *discs[name]) for each in (aligned, change))
        if np.isfinite(before).any():
            ends = np.nanpercentile([before, before + moves], REGIONS[name].percentile, axis=1)
            normalized[name] = value + float(ends[1] - ends[0])
    return normalized


def _discs(points: np.ndarray) -> dict[str, tuple[np.ndarray, float]]:
    eyes = points[36:42].mean(0), points[42:48].mean(0)
    # The eyes come together as the head turns, while the way to the mouth keeps its length.
    down = np.mean(eyes, axis=0) - points[48:60].mean(0)
    unit = max(np.linalg.norm(eyes[0] - eyes[1]), 0.8 * np.linalg.norm(down))
    return {
        name: (
            np.array([*region.weights.values()]) @ points[list(region.weights)],
            region.radius * float(unit),
        )
        for name, region in REGIONS.items()
    }


def _inside(image: np.ndarray, centre: np.ndarray, radius: float) -> np.ndarray:
    """The pixels of a disc, with NaN for those beyond the image."""
    radius = min(radius, max(image.shape))
    xs, ys = np.meshgrid(*(np.arange(np.ceil(c - radius), c + radius).astype(int) for c in centre))
    disc = np.hypot(xs - centre[0], ys - centre[1]) <= radius
    xs, ys = xs[disc], ys[disc]
    rows, columns = ys.clip(0, image.shape[0] - 1), xs.clip(0, image.shape[1] - 1)
    return np.where((rows == ys) & (columns == xs), image[rows, columns], np.nan)
