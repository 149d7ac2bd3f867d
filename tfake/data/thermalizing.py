"""The thermalizer's three sources: RGB faces with masks, real pairs, and real thermal faces."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.faces.checks import IGNORED
from dataset_curation.images.geometry import warp
from dataset_curation.images.thermal import FACE_WINDOW
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.pairs import Pairs, open_training
from dataset_curation.shards.read import ShardReader
from tfake.data.placement import Placement
from tfake.data.sets import fingerprints, open_sets
from tfake.regions import face_only, person
from thermalgen.data.mix import Order

Arrays = dict[str, np.ndarray]
# Real images are black where they show nothing, give or take JPEG noise.
_BLACK = 0.02


class ThermalizerData:
    """None picks the default: all faces with masks, `sejong` as pairs, and as real images the
    pairs' or, with no pairs, all thermal faces that were not generated."""

    def __init__(
        self, folder: Path, faces: list[str] | None, pairs: list[str] | None, real: list[str] | None
    ) -> None:
        if pairs is None:  # The folder's other pairs may well be streets.
            pairs = [name for name in Manifest.of(folder).styles if name == "sejong"]
        opened = [open_training(folder, name) for name in pairs]
        self.pairs, self.pair_val = [train for train, _ in opened], [val for _, val in opened]
        for each in self.pairs:
            if not len(each):
                raise UserError(f"style '{each.style}' has no train split")
        self.faces = open_sets(folder, faces, ["rgb_faces"], lambda meta: meta["mask"], "masks")
        self.real = open_sets(
            folder,
            [] if real is None and pairs else real,
            ["thermal_faces"],
            lambda meta: "generated" not in meta,
            "real images",
        )

    def fingerprints(self) -> dict[str, str]:
        pairs = {f"the training data of '{each.style}'": each.fingerprint() for each in self.pairs}
        return fingerprints(self.faces + self.real) | pairs

    def readers(self) -> list[ShardReader]:
        return [each.train.reader for each in self.faces + self.real] + [
            p.reader for p in self.pairs
        ]

    def __str__(self) -> str:
        sources: dict[str, list] = {"faces": self.faces, "pairs": self.pairs, "real": self.real}
        return "; ".join(
            f"{role}: {', '.join(each.style for each in sets) or 'none'}"
            for role, sets in sources.items()
        )


class ThermalizerViews:
    """Each source's view at a position of the run."""

    def __init__(self, data: ThermalizerData, placement: Placement, size: int, seed: int) -> None:
        self._data, self._placement, self._size = data, placement, size
        self._faces = [each.decoder(size, 2 * size) for each in data.faces]
        self._real = [each.decoder(size, 2 * size) for each in data.real]
        self._face_order = _by_size([len(each.train) for each in data.faces], seed)
        self._real_order = _by_size([len(each.train) for each in data.real], seed)
        self._pair_order = _by_size([len(each) for each in data.pairs], seed)
        self.random = self._face_order.random

    def face(
        self, position: int, random: np.random.Generator, keep_background: float, shown: str
    ) -> Arrays:
        """`inside` marks the pixels whose like the real images show."""
        draw = self._face_order[position]
        sample = self._faces[draw.style](draw.index)
        assert sample.mask is not None
        rgb = sample.pixels
        if random.random() >= keep_background:
            rgb = rgb * person(sample.mask)[..., None]
        matrix = self._placement.anywhere(rgb.shape, self._size, random)
        # What lies beyond the image has no class.
        mask = IGNORED - warp(IGNORED - sample.mask, matrix, self._shape, labels=True)
        inside = face_only(mask) if shown == "faces" else person(mask) & (mask != IGNORED)
        return {"face": warp(rgb, matrix, self._shape), "mask": mask, "inside": inside}

    def pair(self, position: int, random: np.random.Generator) -> Arrays:
        rgb, thermal, _ = self._pair(position)
        matrix = self._placement.anywhere(rgb.shape, self._size, random)
        return {
            "pair_rgb": warp(rgb, matrix, self._shape),
            "pair_thermal": warp(thermal, matrix, self._shape),
        }

    def real(self, position: int, random: np.random.Generator) -> Arrays:
        if self._real:
            draw = self._real_order[position]
            sample = self._real[draw.style](draw.index)
            thermal, degrees = sample.pixels, sample.meta["unit"] == "celsius"
        else:
            _, thermal, degrees = self._pair(position)
        matrix = self._placement.anywhere(thermal.shape, self._size, random)
        # Cut as sharply as the generated images are by their masks.
        lit = cv2.erode((thermal > _BLACK).astype(np.uint8), None)
        view = warp(thermal, matrix, self._shape) * warp(lit, matrix, self._shape, labels=True)
        return {"real": view, "real_degrees": np.array(degrees)}

    @property
    def _shape(self) -> tuple[int, int]:
        return self._size, self._size

    def _pair(self, position: int) -> tuple[np.ndarray, np.ndarray, bool]:
        draw = self._pair_order[position]
        return scaled_pair(self._data.pairs[draw.style], draw.index)


def scaled_pair(pairs: Pairs, index: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """RGB, thermal in [0, 1], and whether that stands for 20 to 40 °C."""
    rgb, thermal = pairs.measured(index)
    degrees = thermal.unit == "celsius"
    return rgb, thermal.intensity(FACE_WINDOW) if degrees else pairs[index][1], degrees


def _by_size(sizes: Sequence[int], seed: int) -> Order:
    return Order(sizes, sizes, seed)
