"""Adding samples to one style of a curated folder: all of them, or after a crash none."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import numpy as np

from dataset_curation.admission import Admission, Candidate, Meta
from dataset_curation.errors import UserError
from dataset_curation.fanout import Mapper
from dataset_curation.files import refuse_foreign_folder
from dataset_curation.images.thermal import Window
from dataset_curation.progress import progress_bar
from dataset_curation.report.page import write_report
from dataset_curation.schema import Document
from dataset_curation.shards.manifest import (
    MANIFEST,
    Kind,
    Manifest,
    Rejection,
    Rig,
    Scaling,
    Shard,
    Style,
    check_style_name,
)
from dataset_curation.shards.read import read_index, read_metas
from dataset_curation.shards.write import Sample, index_path, write_shard
from dataset_curation.splits import Split
from dataset_curation.storage import claim, is_remote

_LEFTOVER = re.compile(r"(train|val|test|gap)-\d+\.(tar|index\.json|written)|\.\w+\.partial")
_SHARD_SAMPLES = 1000
_SHARD_BYTES = 128 << 20


@dataclass(frozen=True)
class Target:
    """Where samples go. Without `scaling` or a fixed `window`, the style keeps what it has."""

    folder: Path
    style: str
    scaling: Scaling | None = None
    window: Window | None = None
    kind: Kind = "pairs"
    terms: tuple[str, ...] = ()

    def check(self) -> None:
        check_style_name(self.style)
        if self.window and not -np.inf < self.window[0] < self.window[1] < np.inf:
            raise UserError(f"a window is LOW HIGH, not {self.window[0]:g} {self.window[1]:g}")
        if self.window and self.scaling not in (None, "fixed"):
            raise UserError(f"a fixed window cannot go with scaling by {self.scaling}")
        if not (self.folder / MANIFEST).exists():
            refuse_foreign_folder(self.folder, "a curated dataset")


@dataclass(frozen=True)
class Outcome:
    """What one call did: pairs added by split, pairs that were there already, and what it found."""

    style: str
    added: dict[Split, int]
    present: int
    rejections: list[Rejection]
    warnings: list[str]
    rigs: list[Rig]
    stored: Style


class _Written(Document):
    """Kept beside a shard until the manifest lists it, so that a killed call resumes."""

    plan: str
    shard: Shard


@dataclass(frozen=True)
class _Plan:
    folder: Path
    split: Split
    path: str
    extra: Meta
    samples: list[Candidate] = field(default_factory=list)


class Addition:
    """`stored` is the JSON of the style's samples, by split."""

    def __init__(self, target: Target) -> None:
        self._target, self._folder = target, target.folder
        self.manifest = self._read_manifest()
        for other in self.manifest.styles:
            if other != target.style and other.casefold() == target.style.casefold():
                raise UserError(f"style '{target.style}' differs from '{other}' only by case")
        known = target.style in self.manifest.styles
        self._before = self.manifest.style(target.style, [target.kind]) if known else Style()
        self.stored = {s: read_metas(self._folder, each) for s, each in self._before.splits.items()}

    def of_all_styles(self, kinds: Sequence[Kind] = ("pairs",)) -> dict[Split, list[Meta]]:
        """The JSON of every sample of these kinds, by split. One model trains on all styles."""
        found: dict[Split, list[Meta]] = {split: [] for split in get_args(Split)}
        for name, style in self.manifest.of_kind(*kinds).items():
            own = name == self._target.style
            for split, shards in style.splits.items():
                found[split] += self.stored[split] if own else read_metas(self._folder, shards)
        return found

    def commit(self, admission: Admission, mapper: Mapper, rigs: Sequence[Rig] = ()) -> Outcome:
        if not admission.new and not admission.present:
            raise nothing_usable(admission.rejections)
        before, style = self._before, self._target.style
        metas = [(meta, split) for split, each in self.stored.items() for meta in each]
        plans = self._plan(admission, call=1 + max((m["call"] for m, _ in metas), default=-1))
        metas += [(sample.meta, split) for sample, split in admission.new]
        scaling = self._scaling(metas)

        splits = {split: list(shards) for split, shards in before.splits.items()}
        added: Counter[Split] = Counter()
        with progress_bar("Writing", len(admission.new), unit="sample") as bar:
            for plan, shard in zip(plans, mapper(_write, plans), strict=True):
                read_index(self._folder, shard)  # Fails if a worker saw another file system.
                splits.setdefault(plan.split, []).append(shard)
                added[plan.split] += shard.pairs
                bar.update(shard.count)

        mended = {sample.meta["name"] for sample, _ in admission.new}
        rejections = [each for each in before.rejections if each.name not in mended]
        after = Style(
            kind=self._target.kind,
            terms=list(dict.fromkeys([*before.terms, *self._target.terms])),
            splits=splits,
            **scaling,
            rejections=list(dict.fromkeys(rejections + admission.rejections)),
            rigs=[*before.rigs, *rigs],
            warnings=list(dict.fromkeys(before.warnings + admission.warnings)),
        )
        manifest = Manifest(styles=self.manifest.styles | {style: after})
        if after != before:
            if self._read_manifest() != self.manifest:
                raise UserError(f"another job changed {self._folder} meanwhile: run this again")
            manifest.write(self._folder / MANIFEST)
        self._sweep(after)
        write_report(self._folder, manifest)
        found = admission.rejections, admission.warnings, list(rigs)
        return Outcome(style, dict(added), admission.present, *found, after)

    def _read_manifest(self) -> Manifest:
        return Manifest.of(self._folder) if (self._folder / MANIFEST).exists() else Manifest()

    def _plan(self, admission: Admission, call: int) -> list[_Plan]:
        """Shards are cut by the samples alone, so any number of workers writes the same bytes."""
        style, plans = self._target.style, list[_Plan]()
        folder = self._folder if is_remote(self._folder) else self._folder.absolute()
        for split in dict.fromkeys(split for _, split in admission.new):
            number, size = len(self._before.splits.get(split, [])), _SHARD_BYTES
            for sample in (sample for sample, its in admission.new if its == split):
                if size >= _SHARD_BYTES or len(plans[-1].samples) == _SHARD_SAMPLES:
                    path = f"shards/{style}/{split}-{number:05d}.tar"
                    plans.append(_Plan(folder, split, path, {"style": style, "call": call}))
                    number, size = number + 1, 0
                plans[-1].samples.append(sample)
                size += sample.size
        return plans

    def _scaling(self, metas: Sequence[tuple[Meta, Split]]) -> Meta:
        """The style's unit, and how its values come to the models' range."""
        target, before = self._target, self._before
        examples = {meta["unit"]: meta["name"] for meta, _ in metas}
        if len(examples) > 1:
            both = " and ".join(f"{unit} ('{name}')" for unit, name in examples.items())
            raise UserError(f"style '{target.style}' would mix {both}: give each its own style")
        (unit,) = examples
        default = before.scaling if before.splits else "none" if unit == "relative" else "dataset"
        scaling = "fixed" if target.window else target.scaling or default
        window = target.window or (None if scaling == "image" else before.window)
        if scaling == "dataset":
            if unit == "relative":
                raise UserError("8-bit images are not scaled by dataset: give a window, or none")
            # From the training images, so that equal heat is equal brightness and nothing leaks.
            chosen = [meta for meta, split in metas if split == "train"] or [m for m, _ in metas]
            lows, highs = np.array([meta["range"] for meta in chosen]).T
            low, high = float(np.percentile(lows, 2)), float(np.percentile(highs, 98))
            window = low, high if high > low else low + 1
        return {"unit": unit, "scaling": scaling, "window": window}

    def _sweep(self, style: Style) -> None:
        """Remove what killed calls left behind, which a reader that globs would take for data."""
        tars = [self._folder / shard.path for shards in style.splits.values() for shard in shards]
        listed = {path.name for tar in tars for path in (tar, index_path(tar))}
        for path in list(tars[0].parent.iterdir()):
            if path.name not in listed and _LEFTOVER.fullmatch(path.name):
                path.unlink()


@contextmanager
def adding(target: Target) -> Iterator[Addition]:
    with claim(target.folder):
        yield Addition(target)


def nothing_usable(rejections: Sequence[Rejection]) -> UserError:
    example = rejections[-1]
    return UserError(f"none of the samples is usable. '{example.name}': {example.reason}")


def _write(plan: _Plan) -> Shard:
    metas = [sample.meta | plan.extra for sample in plan.samples]
    content = hashlib.sha256(json.dumps(metas).encode()).hexdigest()
    tar = plan.folder / plan.path
    marker = tar.with_suffix(".written")
    try:
        written = _Written.read(marker)
        read_index(plan.folder, written.shard)
        if written.plan == content:
            return written.shard
    except UserError:
        pass
    samples = (
        Sample(f"{tar.stem}-{row:04d}", sample.members(), meta)
        for row, (sample, meta) in enumerate(zip(plan.samples, metas, strict=True))
    )
    shard = write_shard(plan.folder, plan.path, samples)
    _Written(plan=content, shard=shard).write(marker)
    return shard
