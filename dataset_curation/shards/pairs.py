"""The RGB-thermal pairs of one style and split of a curated folder."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dataset_curation.images.rgb import decode_rgb
from dataset_curation.images.thermal import ThermalImage, decode_thermal
from dataset_curation.mosaics.tiles import footprints, split_by_region, tiles_of
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.samples import Samples
from dataset_curation.splits import Split, assign_splits


class Pairs(Samples):
    """Pairs in recording order: RGB as (H, W, 3) uint8, thermal as (H, W) float32 in [0, 1].

    Each tile of a map's block is a pair of its own.
    """

    def __init__(self, folder: Path, style: str, split: Split) -> None:
        metas, order = self._open(folder, style, split, ("pairs",))
        self.names: list[str] = []
        # The RGB files' own stems, which other tools name their results by.
        self.stems: list[str] = []
        # For each pair: its sample, and the top, left and side of its tile, or -1 for no tile.
        places = []
        for row in order:
            meta = metas[row]
            for tile in tiles_of(meta):
                corner = (tile["top"], tile["left"], meta["tile"]) if tile else (-1, -1, -1)
                self.names.append(meta["name"] + (f"+{corner[0]}+{corner[1]}" if tile else ""))
                self.stems.append(meta.get("source", "").rpartition(".")[0].removesuffix(".color"))
                places.append((row, *corner))
        self._places = np.array(places, np.int64).reshape(-1, 4)
        self._footprints = footprints([metas[row] for row in order])
        self._units = [{key: meta[key] for key in ("unit", "scale", "offset")} for meta in metas]
        self._ground = [meta["tile"] * meta["resolution"] for meta in metas if "tile" in meta]
        self.pixels = sum(meta["height"] * meta["width"] for meta in metas)
        self._decoded: dict[int, tuple[np.ndarray, ThermalImage]] = {}
        self._keep_all = False

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rgb, thermal = self.measured(index)
        return rgb, thermal.intensity(self.described.window)

    def measured(self, index: int) -> tuple[np.ndarray, ThermalImage]:
        """The pair with its thermal values in their own unit."""
        row, top, left, side = self._places[index].tolist()
        if row not in self._decoded:
            # The latest sample is always kept: consecutive tiles come from one block.
            if not self._keep_all:
                self._decoded.clear()
            members = {name.partition(".")[0]: data for name, data in self.reader[row].items()}
            units: dict[str, Any] = self._units[row]
            thermal = replace(decode_thermal(members["thermal"]), **units)
            self._decoded[row] = decode_rgb(members["rgb"]), thermal
        rgb, thermal = self._decoded[row]
        if side < 0:
            return rgb, thermal
        region = slice(top, top + side), slice(left, left + side)
        return rgb[region], thermal.crop(*region)

    @property
    def has_tiles(self) -> bool:
        return bool(self._ground)

    def ground_resolution(self, size: int) -> float | None:
        """Metres per pixel when tiles of a map are resized to `size`."""
        return float(np.median(self._ground)) / size if self._ground else None

    def keep_decoded(self) -> None:
        """Decode each sample only once, at up to 7 bytes of memory for each of `pixels`."""
        self._keep_all = True

    def subset(self, indices: Sequence[int]) -> Self:
        subset = copy.copy(self)
        subset._places = self._places[list(indices)]
        subset.names = [self.names[index] for index in indices]
        subset.stems = [self.stems[index] for index in indices]
        subset._decoded, subset._footprints = {}, {}
        return subset

    def validation_roles(self) -> np.ndarray:
        """`train`, `val` or `gap` for each pair: by blocks of frames, and by region for tiles."""
        roles = np.full(len(self), "train", "U5")
        frames = np.flatnonzero(self._places[:, 3] < 0)
        roles[frames] = assign_splits([self.names[index] for index in frames], held_out=("val",))
        for numbers, squares in self._footprints.values():
            roles[numbers] = split_by_region(squares, held_out=("val",))
        return roles

    def fingerprint(self) -> str:
        """Changes whenever the pixels or the order of these pairs do."""
        content = [shard.sha256 for shard in self.reader.shards], self.described.window
        return hashlib.sha256(repr(content).encode() + self._places.tobytes()).hexdigest()


def open_training(folder: Path, style: str) -> tuple[Pairs, Pairs]:
    """`train` and `val`. Where no `val` was curated, part of `train` stands in."""
    stored = Pairs(folder, style, "train")
    if stored.described.count("val"):
        return stored, Pairs(folder, style, "val")
    roles = stored.validation_roles()
    train, val = (stored.subset(np.flatnonzero(roles == s).tolist()) for s in ("train", "val"))
    return train, val


def open_split(folder: Path, style: str, split: Split) -> Pairs:
    """A split as training sees it."""
    if split not in ("train", "val") or Manifest.of(folder).style(style).count("val"):
        return Pairs(folder, style, split)
    train, val = open_training(folder, style)
    return train if split == "train" else val
