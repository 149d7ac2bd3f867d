"""The sets of faces that a task learns from, decoded for cutting views from."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.geometry import moved, scaling, warp
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.shards.faces import Faces
from dataset_curation.shards.manifest import Kind, Manifest
from tfake.conventions import bounds
from tfake.regions import fill_glasses

_KEEP_PIXELS = 150_000_000


@dataclass(frozen=True)
class Decoded:
    """`pixels` is (H, W, 3) uint8, or for a thermal image (H, W) float32 in [0, 1]."""

    pixels: np.ndarray
    mask: np.ndarray | None
    points: dict[int, np.ndarray]
    meta: dict[str, Any]


class FaceSet:
    """One style's usable samples."""

    def __init__(
        self, folder: Path, style: str, kinds: Sequence[Kind], usable: Callable[[dict], Any]
    ) -> None:
        self.style = style
        self.train, self.val = (
            Faces(folder, style, s, kinds).where(usable) for s in ("train", "val")
        )
        self.kind, self.terms = self.train.described.kind, self.train.described.terms

    def hold_out(self) -> None:
        """Stop training on a tenth of the groups. They stand in for a `val` that is missing."""
        if len(kept := self.train.where(lambda meta: not _held_out(meta))):
            self.val = self.val if len(self.val) else self.train.where(_held_out)
            self.train = kept

    def decoder(self, face: int, image: int) -> Callable[[int], Decoded]:
        """Training samples by index. A small set is decoded once, and shrunk to what views can
        use: `face` pixels across the points, or with no points `image` across its shorter side."""
        if sum(meta["height"] * meta["width"] for meta in self.train.metas) > _KEEP_PIXELS:
            return lru_cache(maxsize=1)(self._decode)
        # Now, so that the loader's workers share them.
        return [_shrunk(self._decode(n), face, image) for n in range(len(self.train))].__getitem__

    def _decode(self, index: int) -> Decoded:
        stored, window = self.train[index], self.train.described.window
        image = stored.image
        pixels = image.intensity(window) if isinstance(image, ThermalImage) else image
        mask = None if stored.mask is None else fill_glasses(stored.mask)
        return Decoded(pixels, mask, stored.points, stored.meta)


def open_sets(
    folder: Path,
    names: Iterable[str] | None,
    kinds: Sequence[Kind],
    usable: Callable[[dict], Any] = lambda meta: True,
    needing: str = "images",
) -> list[FaceSet]:
    """The named styles, or with no `names` all of these kinds that have `usable` samples."""
    every = Manifest.of(folder).of_kind(*kinds)
    sets = [FaceSet(folder, n, kinds, usable) for n in sorted(every if names is None else names)]
    for each in sets if names is not None else ():
        if not len(each.train):
            raise UserError(f"style '{each.style}' has no {needing} in its train split")
    sets = [each for each in sets if len(each.train)]
    # All of them, since styles may show the same faces.
    if not all(len(each.val) for each in sets):
        for each in sets:
            each.hold_out()
    return sets


def fingerprints(sets: Iterable[FaceSet]) -> dict[str, str]:
    return {f"the training data of '{each.style}'": each.train.fingerprint() for each in sets}


def terms_of(sets: Iterable[FaceSet]) -> list[str]:
    return list(dict.fromkeys(term for each in sets for term in each.terms))


def _held_out(meta: dict[str, Any]) -> bool:
    return zlib.crc32(meta["group"].encode()) % 10 == 0


def _shrunk(sample: Decoded, face: int, image: int) -> Decoded:
    shape, extents = sample.pixels.shape[:2], [bounds(each)[1] for each in sample.points.values()]
    factor = float(face / min(extents) if extents else image / min(shape))
    if factor > 0.7:
        return sample
    small = round(shape[0] * factor), round(shape[1] * factor)
    matrix = scaling(np.divide(small, shape)[::-1])
    return Decoded(
        warp(sample.pixels, matrix, small),
        None if sample.mask is None else warp(sample.mask, matrix, small, labels=True),
        {count: moved(points, matrix) for count, points in sample.points.items()},
        sample.meta,
    )
