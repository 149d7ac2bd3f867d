"""Curating a listing of pairs: check each, choose splits, measure alignment, write."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from dataset_curation.addition import Outcome, Target, adding, nothing_usable
from dataset_curation.admission import (
    admit,
    follow_shared_rgb,
    separate_twins,
    warn_of_frozen_frames,
)
from dataset_curation.checks import CheckedPair, check_pair
from dataset_curation.fanout import Mapper
from dataset_curation.preparation import Preparation
from dataset_curation.progress import progress_bar
from dataset_curation.rigs import measure_rigs
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.listing import Listing, PairFiles
from dataset_curation.sources.pairs import list_pairs
from dataset_curation.splits import Split

_CHECKS_PER_TASK = 64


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
    checked, rejections = [], list(listing.rejections)
    for result in _check_all(listing.pairs, preparation, mapper):
        if isinstance(result, Rejection):
            rejections.append(result)
        else:
            checked.append(result)
    if not checked:
        raise nothing_usable(rejections)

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


def _check_all(
    pairs: Sequence[PairFiles], preparation: Preparation, mapper: Mapper
) -> Iterator[CheckedPair | Rejection]:
    groups = (pairs[i : i + _CHECKS_PER_TASK] for i in range(0, len(pairs), _CHECKS_PER_TASK))
    results = mapper(partial(_check_group, preparation), groups)
    with progress_bar("Checking", len(pairs), unit="pair") as bar:
        for group in results:
            bar.update(len(group))
            yield from group


def _check_group(
    preparation: Preparation, pairs: Sequence[PairFiles]
) -> list[CheckedPair | Rejection]:
    return [check_pair(pair, preparation) for pair in pairs]
