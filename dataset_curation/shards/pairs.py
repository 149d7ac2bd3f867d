"""The RGB-thermal pairs of one style and split of a curated folder."""

import copy
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from natsort import index_natsorted

from dataset_curation.images.rgb import decode_rgb
from dataset_curation.images.thermal import decode_thermal
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.read import ShardReader, read_metas
from dataset_curation.splits import Split, assign_splits


class Pairs:
    """Pairs in recording order: RGB as (H, W, 3) uint8, thermal as (H, W) float32 in [0, 1]."""

    def __init__(self, folder: Path, style: str, split: Split) -> None:
        described = Manifest.of(folder).style(style)
        self.style = style
        self._shards = described.splits.get(split, [])
        self._window = described.window
        self.reader = ShardReader(folder, self._shards)
        metas = read_metas(folder, self._shards)
        # Two recordings may use the same file names, so each call's pairs stay together.
        self._rows = index_natsorted(metas, key=lambda meta: (meta["call"], meta["name"]))
        self.names: list[str] = [metas[row]["name"] for row in self._rows]
        self.pixels = sum(meta["height"] * meta["width"] for meta in metas)
        self._decoded: dict[int, tuple[np.ndarray, np.ndarray]] | None = None

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        row = self._rows[index]
        if self._decoded is not None and row in self._decoded:
            return self._decoded[row]
        members = {name.partition(".")[0]: data for name, data in self.reader[row].items()}
        thermal = decode_thermal(members["thermal"]).intensity(self._window)
        pair = decode_rgb(members["rgb"]), thermal
        if self._decoded is not None:
            self._decoded[row] = pair
        return pair

    def keep_decoded(self) -> None:
        """Decode each pair only once, at 7 bytes of memory for each of `pixels`."""
        self._decoded = {}

    def subset(self, indices: Sequence[int]) -> Self:
        subset = copy.copy(self)
        subset._rows = [self._rows[index] for index in indices]
        subset.names = [self.names[index] for index in indices]
        return subset

    def spread(self, most: int) -> Self:
        """At most `most` pairs, evenly spaced."""
        count = min(most, len(self))
        return self.subset([index * len(self) // count for index in range(count)])

    def fingerprint(self) -> str:
        """Changes whenever the pixels or the order of these pairs do."""
        content = [shard.sha256 for shard in self._shards], self._window, self._rows
        return hashlib.sha256(repr(content).encode()).hexdigest()


def open_split(folder: Path, style: str, split: Split) -> Pairs:
    """A split as training sees it: where no `val` was curated, blocks of `train` stand in."""
    if split not in ("train", "val") or Manifest.of(folder).style(style).count("val"):
        return Pairs(folder, style, split)
    train = Pairs(folder, style, "train")
    roles = assign_splits(train.names, held_out=("val",))
    return train.subset([index for index, role in enumerate(roles) if role == split])
