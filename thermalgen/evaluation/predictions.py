"""Another tool's images, matched to pairs by stem."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename

import numpy as np
import torch

from dataset_curation.errors import UserError
from dataset_curation.images.files import list_images
from dataset_curation.images.geometry import resize
from dataset_curation.images.thermal import THERMAL_SUFFIXES, read_thermal
from dataset_curation.shards.pairs import Pairs
from dataset_curation.sources.listing import stem_below
from thermalgen.evaluation.scoring import Predictor, Views


@dataclass(frozen=True)
class Matched:
    """The pairs that have a readable prediction, those files, and a line for each that has not."""

    pairs: Pairs
    files: list[Path]
    problems: list[str]

    def predictor(self) -> Predictor:
        def predict(views: Views) -> torch.Tensor:
            size = views.thermal.shape[-1]
            images = [resize(_read(self.files[index]), size, size) for index in views.indices]
            return torch.from_numpy(np.stack(images))[:, None]

        return predict


class Predictions:
    """A style's files are in `folder/STYLE` if that exists, and otherwise anywhere in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, list_images(folder, THERMAL_SUFFIXES)
        self._used: dict[Path, str] = {}
        if not self._files:
            raise UserError(f"no images in {folder}")

    def match(self, pairs: Pairs) -> Matched:
        own = self._folder / pairs.style
        root = own if own.is_dir() else self._folder
        by_path, by_stem = defaultdict(list), defaultdict(list)
        for path in (path for path in self._files if path.is_relative_to(root)):
            by_path[stem_below(root, path)].append(path)
            by_stem[basename(stem_below(root, path))].append(path)
        kept, files, problems = [], [], []
        for index, (name, stem) in enumerate(zip(pairs.names, pairs.stems, strict=True)):
            label = f"{pairs.style}: {name}"
            found = by_path.get(name) or by_stem.get(stem) or by_stem.get(basename(name), [])
            if len(found) > 1:
                raise UserError(f"{found[0]} and {found[1]} could both be {label}: keep one")
            if not found:
                problems.append(f"{label} has no prediction")
                continue
            if self._used.setdefault(found[0], label) != label:
                raise UserError(
                    f"{found[0]} could be {self._used[found[0]]} or {label}: put predictions in "
                    "folders named by style and sequence, or choose a --style"
                )
            try:
                _read(found[0])
            except UserError as error:
                problems.append(str(error))
                continue
            kept.append(index)
            files.append(found[0])
        return Matched(pairs.subset(kept), files, problems)

    def extras(self) -> list[str]:
        return [f"{path} matches no pair" for path in self._files if path not in self._used]


def _read(path: Path) -> np.ndarray:
    """In [0, 1]: whole numbers over their type's range, and floats as they are."""
    stored = read_thermal(path).stored
    if stored.dtype.kind == "u":
        return stored / np.float32(np.iinfo(stored.dtype).max)
    if not (np.abs(stored - 0.5) < 0.75).all():
        raise UserError(f"{path} holds floats that are NaN or far outside 0 to 1")
    return stored.clip(0, 1)
