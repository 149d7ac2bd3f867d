"""Curating a listing of pairs: check each, choose splits, measure alignment, write."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from dataset_curation.addition import Outcome, Target, adding, nothing_usable
from dataset_curation.admission import (
    admit,
    follow_shared_rgb,
    separate_twins,
    warn_of_frozen_frames,
)
from dataset_curation.checks import check_pair
from dataset_curation.fanout import Mapper
from dataset_curation.preparation import Preparation
from dataset_curation.progress import progress_bar
from dataset_curation.rigs import measure_rigs
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.listing import Listing
from dataset_curation.sources.pairs import list_pairs
from dataset_curation.splits import Split

_CHECKS_PER_TASK = 64
Item = TypeVar("Item")
Checked = TypeVar("Checked")


def curate_pairs(
    rgb: Path, thermal: Path, style: str, out: Path, split: Split | None, mapper: Mapper
) -> Outcome:
    """Add the pairs of two folders to `out` with the default options."""
    return curate_listing(
        list_pairs(rgb, thermal, split), Target(out, style), Preparation(), mapper
    )


def curate_listing(
    listing: Listing, target: Target, preparation: Preparation, mapper: Mapper
) -> Outcome:
    target.check()
    rejections = list(listing.rejections)
    check = partial(check_pair, preparation=preparation)
    checked = check_all(listing.pairs, check, mapper, rejections)

    with adding(target) as addition:
        admission = admit(checked, [pair.files.split for pair in checked], addition.stored)
        admission.rejections[:0] = rejections
        admission.warnings += listing.warnings
        everything = addition.of_all_styles()
        follow_shared_rgb(admission, everything, listing.official)
        separate_twins(admission, everything, listing.official)
        warn_of_frozen_frames(admission)
        # A few new frames are measured together with the rest of their recording.
        rigs, warnings = measure_rigs(checked if admission.new else [], preparation.align, mapper)
        admission.warnings += warnings
        return addition.commit(admission, mapper, rigs)


def check_all(
    items: Sequence[Item],
    check: Callable[[Item], Checked | Rejection],
    mapper: Mapper,
    rejections: list[Rejection],
) -> list[Checked]:
    """The items that pass. The others join `rejections`."""
    groups = (items[i : i + _CHECKS_PER_TASK] for i in range(0, len(items), _CHECKS_PER_TASK))
    checked = []
    with progress_bar("Checking", len(items), unit="sample") as bar:
        for group in mapper(partial(_check_group, check), groups):
            bar.update(len(group))
            rejections += [each for each in group if isinstance(each, Rejection)]
            checked += [each for each in group if not isinstance(each, Rejection)]
    if not checked:
        raise nothing_usable(rejections)
    return checked


def _check_group(check: Callable[[Item], Checked], items: Sequence[Item]) -> list[Checked]:
    return [check(item) for item in items]
