"""The single images of one style and split of a curated folder, with their masks and points."""

import copy
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dataset_curation.faces.checks import decode_mask
from dataset_curation.images.matrix import decode_npy
from dataset_curation.images.rgb import decode_rgb
from dataset_curation.images.thermal import ThermalImage, decode_thermal
from dataset_curation.shards.manifest import Kind
from dataset_curation.shards.samples import Samples
from dataset_curation.splits import Split

KINDS: tuple[Kind, ...] = ("rgb_faces", "thermal_faces", "textures")


@dataclass(frozen=True)
class StoredFace:
    """An RGB `image` is (H, W, 3) uint8. `points` are (L, 2) pixels, by their number L."""

    image: np.ndarray | ThermalImage
    mask: np.ndarray | None
    points: dict[int, np.ndarray]
    meta: dict[str, Any]

    @property
    def name(self) -> str:
        return self.meta["name"]


class Faces(Samples):
    """Samples in the order of their names. `metas` is their JSON."""

    def __init__(
        self, folder: Path, style: str, split: Split, kinds: Sequence[Kind] = KINDS
    ) -> None:
        metas, self.rows = self._open(folder, style, split, kinds)
        self.metas = [metas[row] for row in self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[StoredFace]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> StoredFace:
        return decode_face(self.reader[self.rows[index]], self.metas[index])

    def points(self, index: int) -> dict[int, np.ndarray]:
        """Without decoding the image."""
        return _points(self.reader[self.rows[index]], self.metas[index])

    def subset(self, indices: Sequence[int]) -> Self:
        subset = copy.copy(self)
        subset.rows = [self.rows[i] for i in indices]
        subset.metas = [self.metas[i] for i in indices]
        return subset

    def where(self, wanted: Callable[[dict[str, Any]], Any]) -> Self:
        return self.subset([index for index, meta in enumerate(self.metas) if wanted(meta)])

    def fingerprint(self) -> str:
        """Changes whenever these samples or their order do."""
        content = [shard.sha256 for shard in self.reader.shards], self.rows
        return hashlib.sha256(repr(content).encode()).hexdigest()


def decode_face(members: dict[str, bytes], meta: dict[str, Any]) -> StoredFace:
    by_role = {name.partition(".")[0]: content for name, content in members.items()}
    image: np.ndarray | ThermalImage
    if "rgb" in by_role:
        image = decode_rgb(by_role["rgb"])
    else:
        units = {key: meta[key] for key in ("unit", "scale", "offset")}
        image = replace(decode_thermal(by_role["thermal"]), **units)
    mask = decode_mask(by_role["mask"]) if "mask" in by_role else None
    return StoredFace(image, mask, _points(members, meta), meta)


def _points(members: dict[str, bytes], meta: dict[str, Any]) -> dict[int, np.ndarray]:
    return {count: decode_npy(members[f"points{count}.npy"]) for count in meta["points"]}
