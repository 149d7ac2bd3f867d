"""Adding pairs of image files to a curated folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dataset_curation.admission import admit
from dataset_curation.checks import CheckedPair, check_pair, members_of
from dataset_curation.errors import UserError
from dataset_curation.fanout import Mapper
from dataset_curation.files import refuse_foreign_folder, sole_writer
from dataset_curation.images.thermal import Window
from dataset_curation.progress import progress_bar
from dataset_curation.shards.manifest import (
    MANIFEST,
    Manifest,
    Rejection,
    Shard,
    Style,
    check_style_name,
)
from dataset_curation.shards.read import read_metas
from dataset_curation.shards.write import Sample, write_shard
from dataset_curation.sources.pairs import PairFiles, list_pairs
from dataset_curation.splits import Split

_CHECKS_PER_TASK = 32
_SHARD_SAMPLES = 1000
_SHARD_BYTES = 256 << 20


@dataclass(frozen=True)
class Outcome:
    """What one call did: pairs added by split, pairs that were there already, and rejections."""

    added: dict[Split, int]
    present: int
    rejections: list[Rejection]
    window: Window | None


@dataclass(frozen=True)
class _ShardPlan:
    folder: Path
    style: str
    split: Split
    number: int
    call: int
    pairs: list[CheckedPair]


def curate_pairs(
    rgb: Path, thermal: Path, style: str, out: Path, split: Split | None, mapper: Mapper
) -> Outcome:
    """Add the pairs of two folders to `out`. Without `split`, they are divided by blocks."""
    check_style_name(style)
    pairs, rejections = list_pairs(rgb, thermal)
    if not (out / MANIFEST).exists():
        refuse_foreign_folder(out, "a curated dataset")
    checked = []
    for result in _check_all(pairs, mapper):
        if isinstance(result, Rejection):
            rejections.append(result)
        else:
            checked.append(result)
    if not checked:
        raise _nothing_usable(rejections[-1])

    with sole_writer(out):
        manifest = Manifest.of(out) if (out / MANIFEST).exists() else Manifest()
        for other in manifest.styles:
            if other != style and other.casefold() == style.casefold():
                raise UserError(f"style '{style}' differs from '{other}' in {out} only by case")
        before = manifest.styles.get(style, Style())
        stored = {name: read_metas(out, shards) for name, shards in before.splits.items()}
        admission = admit(checked, split, stored)
        rejections += admission.rejections
        if not admission.new and not admission.present:
            raise _nothing_usable(rejections[-1])

        call = 1 + max((meta["call"] for metas in stored.values() for meta in metas), default=-1)
        plans = [
            _ShardPlan(out.absolute(), style, name, number, call, group)
            for name, new in admission.new.items()
            for number, group in enumerate(_fill_shards(new), len(before.splits.get(name, [])))
        ]
        splits = {name: list(shards) for name, shards in before.splits.items()}
        with progress_bar("Writing", sum(len(plan.pairs) for plan in plans), unit="pair") as bar:
            for plan, shard in zip(plans, mapper(_write, plans), strict=True):
                splits.setdefault(plan.split, []).append(shard)
                bar.update(shard.count)

        settled = {pair.files.name for pair in checked}
        earlier = [old for old in before.rejections if old in rejections or old.name not in settled]
        after = Style(
            splits=splits,
            window=_window(out, splits),
            rejections=list(dict.fromkeys(earlier + rejections)),
        )
        if after != before:
            Manifest(styles=manifest.styles | {style: after}).write(out / MANIFEST)
    added = {name: len(new) for name, new in admission.new.items()}
    return Outcome(added, admission.present, rejections, after.window)


def _nothing_usable(example: Rejection) -> UserError:
    return UserError(f"none of the pairs is usable. '{example.name}': {example.reason}")


def _check_all(pairs: Sequence[PairFiles], mapper: Mapper) -> Iterator[CheckedPair | Rejection]:
    groups = (pairs[i : i + _CHECKS_PER_TASK] for i in range(0, len(pairs), _CHECKS_PER_TASK))
    results = mapper(_check_group, groups)
    with progress_bar("Checking", len(pairs), unit="pair") as bar:
        for group in results:
            bar.update(len(group))
            yield from group


def _check_group(pairs: Sequence[PairFiles]) -> list[CheckedPair | Rejection]:
    return [check_pair(pair) for pair in pairs]


def _fill_shards(pairs: Sequence[CheckedPair]) -> list[list[CheckedPair]]:
    groups: list[list[CheckedPair]] = [[]]
    size = 0
    for pair in pairs:
        if len(groups[-1]) == _SHARD_SAMPLES or size >= _SHARD_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(pair)
        size += pair.size
    return groups


def _write(plan: _ShardPlan) -> Shard:
    stem = f"{plan.split}-{plan.number:05d}"
    extra = {"style": plan.style, "call": plan.call}
    samples = (
        Sample(f"{stem}-{row:04d}", members_of(pair), pair.meta | extra)
        for row, pair in enumerate(plan.pairs)
    )
    return write_shard(plan.folder, f"shards/{plan.style}/{stem}.tar", samples)


def _window(folder: Path, splits: dict[Split, list[Shard]]) -> Window | None:
    """One range of counts for the whole style, so that equal heat is equal brightness.

    It is taken from the training images when any of them hold counts.
    """
    every = [shard for shards in splits.values() for shard in shards]
    for shards in (splits.get("train", []), every):
        ranges = np.array([meta["range"] for meta in read_metas(folder, shards) if meta["range"]])
        if len(ranges):
            low, high = np.percentile(ranges[:, 0], 2), np.percentile(ranges[:, 1], 98)
            return float(low), float(high if high > low else low + 1)
    return None
