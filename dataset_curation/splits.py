"""Splits that keep neighbouring frames, which are near-duplicates, on one side."""

import re
from collections.abc import Sequence
from itertools import groupby
from posixpath import dirname
from typing import Literal, cast

import numpy as np

# `gap` holds the frames between two splits. They are stored, but neither trained on nor scored.
Split = Literal["train", "val", "test", "gap"]

MIN_FRAMES = 8
_SHARE = 0.1
_MIN_SEQUENCES = 8
_MAX_BLOCKS = 4
_MAX_GAP = 60


def gap_width(frames: int) -> int:
    """How many frames separate two splits in a recording of this length."""
    return min(max(round(frames / 200), 1), _MAX_GAP)


def evenly_spaced(count: int, most: int) -> list[int]:
    """At most `most` of the numbers below `count`."""
    taken = min(most, count)
    return [number * count // taken for number in range(taken)]


def assign_splits(names: Sequence[str], held_out: Sequence[Split]) -> list[Split]:
    """Give about a tenth of `names`, which are in recording order, to each `held_out` split.

    Sub-folders count as sequences, and are held out whole when there are enough of them.
    Otherwise a few long blocks are, with a gap on each side. Too few frames all stay `train`.
    """
    if len(names) < MIN_FRAMES:
        return ["train"] * len(names)
    folders = [dirname(name) for name in names]
    sequences = list(dict.fromkeys(folders))
    if len(sequences) >= _MIN_SEQUENCES:
        split_of = dict(zip(sequences, _blocks(len(sequences), held_out, gap=0), strict=True))
        splits = [split_of[folder] for folder in folders]
        if splits.count("train") >= len(names) / 2:
            return splits
    return _blocks(len(names), held_out, gap_width(len(names)))


def extend_splits(names: Sequence[str], known: Sequence[Split | None]) -> list[Split]:
    """Fill in the splits of new frames (`None`) around those that earlier calls have fixed."""
    new = [index for index, split in enumerate(known) if split is None]
    proposed = iter(assign_splits([names[index] for index in new], ("val", "test")))
    splits = [split or next(proposed) for split in known]
    reach = gap_width(len(names))
    for _, members in groupby(range(len(names)), key=lambda index: dirname(names[index])):
        sequence = list(members)
        fixed = {known[index] for index in sequence} - {None}
        for position, index in enumerate(sequence):
            if known[index] is not None:
                continue
            if fixed in ({"val"}, {"test"}):
                (splits[index],) = fixed  # type: ignore[assignment]
            nearby = {known[i] for i in sequence[max(position - reach, 0) : position + reach + 1]}
            if nearby - {None, "gap", splits[index]}:
                splits[index] = "gap"
    return splits


def seeded_test_split(frames: int, share: float, seed: int, blocks: int = 20) -> list[Split]:
    """Give `share` of the frames to `test`, as random blocks with gaps taken from `train`."""
    block_of = np.arange(frames) * blocks // max(frames, blocks)
    present = np.unique(block_of)
    # The legacy generator, because NumPy promises that its numbers never change.
    chosen = np.random.RandomState(seed).permutation(present)[: round(share * len(present))]
    test = np.isin(block_of, chosen)
    reach = gap_width(frames)
    near = np.convolve(test, np.ones(2 * reach + 1))[reach:-reach] > 0
    return np.select([test, near], ["test", "gap"], "train").tolist()


def _blocks(count: int, held_out: Sequence[Split], gap: int) -> list[Split]:
    """Cut `count` items into equal periods, each of which ends with its held-out blocks."""
    periods = min(max(count // 50, 1), _MAX_BLOCKS)
    block = max(round(_SHARE * count / periods), 1)
    train: list[Split] = ["train"]
    margin: list[Split] = ["gap"] * gap
    tail = [each for split in held_out for each in margin + [split] * block]
    splits: list[Split] = []
    for period in range(1, periods + 1):
        splits += margin if splits else []
        splits += train * (count * period // periods - len(splits) - len(tail)) + tail
    return splits


def split_named(name: str) -> Split | None:
    """The split that a name such as `valid`, `train2017` or `instances_test` speaks of."""
    found = re.search(r"(?<![a-z])(train|val|test)(ing|id|idation)?(?![a-z])", name.lower())
    return cast(Split, found[1]) if found else None
