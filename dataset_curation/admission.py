"""Deciding which samples join a style, and in which split."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from dataset_curation.errors import UserError
from dataset_curation.mosaics.tiles import tiles_of
from dataset_curation.shards.manifest import Rejection
from dataset_curation.similarity import nearest_twins
from dataset_curation.splits import Split, extend_splits

Meta = dict[str, Any]
Stored = Mapping[Split, Sequence[Meta]]


class Candidate(Protocol):
    """A sample that is ready to be written: its JSON, about how many bytes, and its files."""

    meta: Meta
    size: int

    def members(self) -> dict[str, bytes]: ...


@dataclass
class Admission:
    """`new` keeps the order in which samples were offered. `present` counts pairs."""

    new: list[tuple[Any, Split]] = field(default_factory=list)
    present: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def admit(
    samples: Sequence[Candidate], splits: Sequence[Split | None], stored: Stored
) -> Admission:
    """Sort `samples` against the `stored` ones, which are recognised by their content.

    One that is stored already is skipped. One that would repeat another, put the same files in
    two splits, or store a second version of a pair, is rejected.
    """
    where = {tuple(m["digest"]): (split, m) for split, metas in stored.items() for m in metas}
    files = {(m["name"], *file) for _, m in where.values() for file in enumerate(m["digest"])}
    digests = [tuple(sample.meta["digest"]) for sample in samples]
    known = [where[digest][0] if digest in where else None for digest in digests]
    if None in splits:
        splits = extend_splits([sample.meta["name"] for sample in samples], known)

    admission = Admission()
    offered: dict[tuple[str, ...], str] = {}
    for sample, digest, before, split in zip(samples, digests, known, splits, strict=True):
        assert split is not None
        name, reason = sample.meta["name"], None
        if digest in offered:
            reason = f"is a duplicate of '{offered[digest]}'"
        elif before is None:
            if any((name, *file) in files for file in enumerate(digest)):
                reason = "is stored with another version of one of its files: use a new folder"
            else:
                admission.new.append((sample, split))
        elif (old := where[digest][1]["preparation"]) != sample.meta["preparation"]:
            raise UserError(
                f"'{name}' is stored already with other options ({old or 'the defaults'}): "
                "curate into a new folder"
            )
        elif before in (split, "gap"):
            admission.present += len(tiles_of(sample.meta))
        else:
            reason = f"has the same files as a pair in {before}, so cannot be in {split}"
        offered.setdefault(digest, name)
        if reason:
            admission.rejections.append(Rejection(name=name, reason=reason))
    return admission


def splits_of_photographs(stored: Stored) -> dict[str, Split]:
    """By the hash of the RGB file."""
    return {meta["digest"][0]: split for split, metas in stored.items() for meta in metas}


def follow_shared_rgb(admission: Admission, stored: Stored, official: bool) -> None:
    """A photograph that another pair has too, in any style, keeps its split if we choose."""
    split_of = splits_of_photographs(stored)
    clashes = []
    for number, (sample, split) in enumerate(admission.new):
        before = split_of.setdefault(sample.meta["digest"][0], split)
        if not official:
            admission.new[number] = sample, before
        elif before not in (split, "gap"):
            clashes.append(sample.meta["name"])
    if clashes:
        admission.warnings.append(
            f"{len(clashes)} RGB files are stored in another split too, such as '{clashes[0]}'"
        )


def separate_twins(admission: Admission, stored: Stored, official: bool) -> None:
    """Look for near-duplicates across splits.

    An `official` split is kept, with a warning. In one of our own making, the new pair moves to
    `gap`; where both are new, the held-out one does.
    """
    entries = [(sample.meta, split, n) for n, (sample, split) in enumerate(admission.new)]
    entries += [
        (m, split, -1) for split, metas in stored.items() for m in metas if "signature" in m
    ]
    moved: set[int] = set()
    for later, earlier in (("test", "train"), ("val", "train"), ("test", "val")):
        sides = [[e for e in entries if e[1] == s and e[2] not in moved] for s in (later, earlier)]
        new, old = ([e for e in sides[0] if (e[2] >= 0) == fresh] for fresh in (True, False))
        found = _twins(new, sides[1]) + _twins([e for e in sides[1] if e[2] >= 0], old)
        if not found:
            continue
        ours, theirs = found[0]
        outcome = "the split is kept, so scores may flatter" if official else "they moved to gap"
        admission.warnings.append(
            f"{len(found)} pairs nearly repeat one across {earlier} and {later}, such as "
            f"'{ours[0]['name']}' and '{theirs[0]['name']}': {outcome}"
        )
        if not official:
            moved |= {entry[2] for entry, _ in found}
    for number in moved:
        admission.new[number] = admission.new[number][0], "gap"


def warn_of_frozen_frames(admission: Admission) -> None:
    """A thermal camera repeats its last frame while its shutter recalibrates it."""
    for side, label in enumerate(("RGB", "thermal")):
        counts = Counter(sample.meta["digest"][side] for sample, _ in admission.new)
        names = [s.meta["name"] for s, _ in admission.new if counts[s.meta["digest"][side]] > 1]
        if names:
            admission.warnings.append(
                f"{len(names)} pairs share their {label} file with another, such as '{names[0]}'"
            )


def _twins(entries: Sequence[Any], others: Sequence[Any]) -> list[tuple[Any, Any]]:
    twins = nearest_twins(
        *([meta["signature"] for meta, _, _ in each] for each in (entries, others))
    )
    return [(entry, others[n]) for entry, n in zip(entries, twins, strict=True) if n is not None]
