"""A converted dataset as WebDataset shards: each RGB image, its thermal image and its labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataset_curation.addition import Outcome, Target, adding
from dataset_curation.admission import admit, follow_shared_rgb, splits_of_photographs
from dataset_curation.checks import CheckedPair, check_pair
from dataset_curation.preparation import Preparation
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.listing import PairFiles, Source, printable
from thermalgen.jobs.labelled.inventory import Inventory, split_of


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
    # By the label file that lists the image, or else by its folders' names.
    splits = {p: inventory.splits.get(p) or split_of(p.parent) for p in inventory.photographs}
    for path, split in splits.items():
        sides = Source.of(inventory.root / path), Source.of(converted / path)
        files = PairFiles(printable(path.as_posix()), *sides, split or "train")
        pair = check_pair(files, Preparation())
        if isinstance(pair, Rejection):
            rejections.append(pair)
        else:
            labels = inventory.labels.get(path, {})
            samples.append(
                _Labelled(pair, labels, inventory.root, pair.meta | {"generated": facts}, pair.size)
            )
    with adding(target) as addition:
        stored, stated = addition.of_all_styles(), any(splits.values())
        # In a dataset without splits, a photograph that the folder holds out stays held out.
        known = {} if stated else splits_of_photographs(stored)
        chosen = [known.get(each.meta["digest"][0], each.pair.files.split) for each in samples]
        admission = admit(samples, chosen, addition.stored)
        admission.rejections[:0] = rejections
        follow_shared_rgb(admission, stored, official=True)
        return addition.commit(admission, map)
