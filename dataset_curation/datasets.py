"""Curating the published datasets from their downloads."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from dataset_curation.addition import Outcome, Target
from dataset_curation.curate import curate_listing
from dataset_curation.errors import UserError
from dataset_curation.fanout import Mapper
from dataset_curation.images.files import SUFFIXES, list_images
from dataset_curation.mosaics.curate import curate_cuts
from dataset_curation.mosaics.satellite import CONFIG, cut_maps, list_maps
from dataset_curation.preparation import Preparation
from dataset_curation.sources.archives import list_archives
from dataset_curation.sources.catalogue import Dataset, catalogue, list_dataset
from dataset_curation.splits import Split
from dataset_curation.storage import is_remote


class AbsentError(UserError):
    """The folder holds nothing of the dataset."""


def curate_dataset(
    dataset: Dataset, raw: Path, target: Target, mapper: Mapper, align: bool = False
) -> Outcome:
    """`raw` holds the download as unpacked, or the shards that the paper's authors make of it."""
    files = list_images(raw, SUFFIXES | {".txt", ".tar", ".yml"})
    if dataset.maps:
        return _curate_maps(dataset, raw, files, target, mapper)
    listing = list_dataset(dataset, raw, [f for f in files if f.suffix not in (".tar", ".yml")])
    preparation = Preparation(
        columns=dataset.columns, zero_is_invalid=dataset.zero_is_invalid, align=align
    )
    tars = [path for path in files if path.match("dataset-*.tar") and _holds(dataset, raw, path)]
    if listing.pairs:
        target = replace(target, window=dataset.window)
    elif tars:  # These are cropped and scaled already.
        listing, preparation = list_archives(tars), Preparation(align=align)
    elif listing.rejections:
        first = listing.rejections[0]
        raise UserError(f"no matching pairs in {raw}. '{first.name}': {first.reason}")
    else:
        layout = re.sub(r"\(\?<!.*?\)", "", dataset.parts[0].rgb)
        layout = re.sub(r"\(.*?\)", "*", layout)
        raise AbsentError(f"{raw} does not hold {target.style}: no images like {layout}")
    # The gap of a split that we make comes out of `train`.
    found = ((pair.split if pair.split != "gap" else "train", 1) for pair in listing.pairs)
    listing.warnings += _count_warnings(dataset, found)
    return curate_listing(listing, target, preparation, mapper)


def find_downloads(root: Path) -> Iterator[tuple[str, Path]]:
    """Each dataset's name with each folder of `root` that is named like it."""
    if not root.is_dir():
        raise UserError(f"no folder {root}")
    folders = sorted(path for path in root.iterdir() if path.is_dir())
    for name, dataset in catalogue().items():
        pattern = re.compile(f"{dataset.folders}|{name.replace('-', '.?')}", re.IGNORECASE)
        yield from ((name, folder) for folder in folders if pattern.fullmatch(folder.name))


def _holds(dataset: Dataset, raw: Path, tar: Path) -> bool:
    """Whether one of the authors' tars is this dataset's, going by the nearest folder to say."""
    folders = [raw.resolve().name, *tar.parent.relative_to(raw).parts]
    for folder in reversed(folders):
        owners = [each for each in catalogue().values() if re.fullmatch(each.folders, folder, re.I)]
        if owners:
            if dataset not in owners:
                return False
            break
    return dataset.shard_folder in (None, folders[-1])


def _curate_maps(
    dataset: Dataset, raw: Path, files: list[Path], target: Target, mapper: Mapper
) -> Outcome:
    config = next((path for path in files if path.name == CONFIG), None)
    if config is None:
        raise AbsentError(f"{raw} does not hold {target.style}: it has no {CONFIG}")
    maps, warnings = list_maps(dataset, config)
    if not maps:
        raise AbsentError(f"{raw} does not hold {target.style}: {warnings[0]}")
    warnings += _count_warnings(dataset, ((each.split, len(each.tiling)) for each in maps))
    target.check()
    # Beside the shards, because every worker of a cluster sees that folder.
    scratch = None if is_remote(target.folder) else target.folder
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with cut_maps(maps, scratch, mapper) as cuts:
        return curate_cuts(cuts, target, mapper, warnings)


def _count_warnings(dataset: Dataset, found: Iterable[tuple[Split | None, int]]) -> list[str]:
    counts: Counter[Split | None] = Counter()
    for split, count in found:
        counts[split] += count
    return [
        f"found {counts[split]} {split} pairs, where the paper has {expected}"
        for split, expected in dataset.expected.items()
        if counts[split] != expected
    ]
