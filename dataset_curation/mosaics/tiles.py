"""Where tiles lie, how they are grouped into stored blocks, and how regions become splits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataset_curation.splits import Split

_SHARE = 0.1


@dataclass(frozen=True)
class Tiling:
    """Square tiles of `size` pixels, whose corners lie at `rows` and `columns` of a map."""

    size: int
    rows: range
    columns: range

    @classmethod
    def within(cls, region: Sequence[int], size: int, stride: int) -> "Tiling":
        """The paper's rule for (top, left, bottom, right): a tile must end before the far edges."""
        top, left, bottom, right = region
        return cls(size, range(top, bottom - size, stride), range(left, right - size, stride))

    def __len__(self) -> int:
        return len(self.rows) * len(self.columns)

    def blocks(self) -> list[list["Tiling"]]:
        """Rows of blocks. Each stores its tiles' pixels once, so a map is stored under 3 times."""
        stride = self.rows.step
        count = 1 if stride >= 0.75 * self.size else math.ceil(1.5 * self.size / stride)
        return [
            [
                Tiling(self.size, self.rows[y : y + count], self.columns[x : x + count])
                for x in range(0, len(self.columns), count)
            ]
            for y in range(0, len(self.rows), count)
        ]


def tiles_of(meta: dict[str, Any]) -> list[dict[str, Any] | None]:
    """One entry for each pair in a sample: a block's tiles, or None for a whole image."""
    return meta.get("tiles", [None])


def footprints(metas: Sequence[dict[str, Any]]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By coordinate system: the numbers of the samples' tiles, and each one's x, y and side."""
    found: dict[str, tuple[list[int], list[list[float]]]] = {}
    tiles = ((meta, tile) for meta in metas for tile in tiles_of(meta))
    for number, (meta, tile) in enumerate(tiles):
        if tile is not None:
            numbers, squares = found.setdefault(meta["crs"], ([], []))
            numbers.append(number)
            squares.append([tile["x"], tile["y"], meta["tile"] * meta["resolution"]])
    return {
        crs: (np.array(numbers), np.array(squares)) for crs, (numbers, squares) in found.items()
    }


def overlapping(squares: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of (N, 3) squares share ground with any of `others`. Touching is not sharing."""
    from scipy.spatial import KDTree

    hit = np.zeros(len(squares), bool)
    for side in np.unique(others[:, 2]) if len(squares) else ():
        distance, _ = KDTree(others[others[:, 2] == side, :2]).query(squares[:, :2], p=np.inf)
        hit |= distance < (squares[:, 2] + side) / 2 * (1 - 1e-6)
    return hit


def split_by_region(squares: np.ndarray, held_out: Sequence[Split]) -> np.ndarray:
    """Hold out a strip at one end of the longer axis, shared side by side among `held_out`.

    A tile that overlaps one of a later split is `gap`. A map too small to divide is all `train`.
    """
    along, across = np.argsort(-np.ptp(squares[:, :2], axis=0), kind="stable")
    edge = np.quantile(squares[:, along], 1 - _SHARE * len(held_out), method="higher")
    strip = np.flatnonzero(squares[:, along] >= edge)
    splits = np.full(len(squares), "train", "U5")
    splits[strip] = held_out[-1]
    if len(held_out) > 1:
        sideways, side = squares[strip, across], squares[strip, 2].max()
        middle = np.median(sideways)
        first, last = sideways <= middle - side / 2, sideways >= middle + side / 2
        if first.any() and last.any():
            splits[strip] = np.select([first, last], list(held_out), "gap")
    train = np.flatnonzero(splits == "train")
    splits[train[overlapping(squares[train], squares[strip])]] = "gap"
    return splits if (splits == "train").any() else np.full(len(squares), "train", "U5")
