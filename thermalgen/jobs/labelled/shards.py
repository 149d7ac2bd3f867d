"""A converted dataset as WebDataset shards: each RGB image, its thermal image and its labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataset_curation.addition import Outcome, Target, adding
from dataset_curation.admission import admit
from dataset_curation.checks import CheckedPair, check_pair
from dataset_curation.preparation import Preparation
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.listing import PairFiles, Source, printable
from dataset_curation.splits import Split, split_named
from thermalgen.jobs.labelled.inventory import Inventory


@dataclass
class _Labelled:
    pair: CheckedPair
    labels: dict[str, bytes | Path]
    root: Path
    meta: dict[str, Any]
    size: int

    def members(self) -> dict[str, bytes]:
        return self.pair.members() | {
            name: (self.root / label).read_bytes() if isinstance(label, Path) else label
            for name, label in self.labels.items()
        }


def write_shards(
    inventory: Inventory, converted: Path, target: Target, facts: dict[str, Any]
) -> Outcome:
    target.check()
    samples, rejections = [], []
    for path in inventory.photographs:
        sides = Source.of(inventory.root / path), Source.of(converted / path)
        files = PairFiles(printable(path.as_posix()), *sides, _split(inventory, path))
        pair = check_pair(files, Preparation())
        if isinstance(pair, Rejection):
            rejections.append(pair)
        else:
            labels = inventory.labels.get(path, {})
            samples.append(
                _Labelled(pair, labels, inventory.root, pair.meta | {"generated": facts}, pair.size)
            )
    with adding(target) as addition:
        admission = admit(samples, [each.pair.files.split for each in samples], addition.stored)
        admission.rejections[:0] = rejections
        return addition.commit(admission, map)


def _split(inventory: Inventory, path: Path) -> Split:
    """By the label file that lists the image, or else by its folders' names."""
    names = inventory.splits.get(path, ""), *reversed(path.parent.parts)
    return next(filter(None, map(split_named, names)), "train")
