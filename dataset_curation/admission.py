"""Deciding which checked pairs join a style, and in which split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dataset_curation.checks import CheckedPair
from dataset_curation.shards.manifest import Rejection
from dataset_curation.splits import Split, extend_splits


@dataclass
class Admission:
    new: dict[Split, list[CheckedPair]] = field(default_factory=dict)
    present: int = 0
    rejections: list[Rejection] = field(default_factory=list)


def admit(
    pairs: Sequence[CheckedPair],
    split: Split | None,
    stored: Mapping[Split, Sequence[dict[str, Any]]],
) -> Admission:
    """Sort `pairs` against the `stored` samples' JSON. Pairs are recognised by their content.

    One that is stored already is skipped. One that would put the same files in two splits, or
    store a second version of a stored pair, is rejected.
    """
    split_of = {tuple(meta["digest"]): name for name, metas in stored.items() for meta in metas}
    stored_files = {
        (meta["name"], side, digest)
        for metas in stored.values()
        for meta in metas
        for side, digest in enumerate(meta["digest"])
    }
    known = [split_of.get(tuple(pair.meta["digest"])) for pair in pairs]
    names = [pair.files.name for pair in pairs]
    wanted = [split] * len(pairs) if split else extend_splits(names, known)

    admission = Admission()
    for pair, name, before, target in zip(pairs, names, known, wanted, strict=True):
        digest = tuple(pair.meta["digest"])
        if before == target:
            admission.present += 1
            continue
        if before is None and any((name, *file) in stored_files for file in enumerate(digest)):
            reason = "is stored with another version of one of its files: curate to a new folder"
        elif split_of.setdefault(digest, target) != target:
            reason = f"has the same files as a pair in {split_of[digest]}, so cannot be in {target}"
        else:
            admission.new.setdefault(target, []).append(pair)
            continue
        admission.rejections.append(Rejection(name=name, reason=reason))
    return admission
