"""What a labelled dataset holds: photographs to translate, and everything else to carry over."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.files import SUFFIXES, list_images
from dataset_curation.images.video import VIDEO_SUFFIXES
from dataset_curation.splits import Split, split_named
from thermalgen.jobs.labelled.masks import find_masks, stems_of

# These cannot be translated. Carried over, they would put RGB into the thermal dataset.
_UNSUPPORTED = VIDEO_SUFFIXES.union(
    ".avif .heic .heif .gif .jp2 .jxl .jpe .mpo .pnm .dng .cr2 .cr3 .nef .arw".split(),
    ".zip .tar .tgz .7z .rar .tfrecord .tfrecords .record .rec".split(),
)
# Loaders' caches describe the old images.
_NOT_CARRIED = (".cache", "thumbs.db", "desktop.ini")

# From the photographs that could not be translated to a file's new bytes, or None to leave it out.
Rewrite = Callable[[Set[Path]], bytes | None]


@dataclass
class Inventory:
    """Paths are relative to `root`. `labels` holds each photograph's own, by a member's name."""

    root: Path
    photographs: list[Path]
    others: list[Path]
    masks: int
    formats: set[str] = field(default_factory=set)
    rewrites: dict[Path, Rewrite] = field(default_factory=dict)
    labels: dict[Path, dict[str, bytes | Path]] = field(default_factory=lambda: defaultdict(dict))
    splits: dict[Path, Split] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, root: Path) -> "Inventory":
        paths = [path.relative_to(root) for path in list_images(root, None)]
        pictures = [path for path in paths if path.suffix.lower() in SUFFIXES | _UNSUPPORTED]
        masks = find_masks(root, pictures)
        photographs = [path for path in pictures if path not in masks]
        if not photographs:
            raise UserError(f"no images in {root}")
        arrays = {path.with_suffix(".npy") for path in photographs}.intersection(paths)
        taken = {*photographs, *(path for path in arrays if _holds_colours(root / path))}
        others = [p for p in paths if p not in taken and not p.name.lower().endswith(_NOT_CARRIED)]
        inventory = cls(root, photographs, others, len(masks))
        by_stem = inventory.by(lambda path: path.stem)
        for mask in sorted(masks):
            found = [path for stem in sorted(stems_of(mask)) for path in by_stem.get(stem, [])]
            owner = inventory.closest(mask, found)
            if owner:
                inventory.labels[owner].setdefault(f"mask{mask.suffix.lower()}", mask)
        return inventory

    def by(self, key: Callable[[Path], str]) -> dict[str, list[Path]]:
        groups = defaultdict(list)
        for path in self.photographs:
            groups[key(path)].append(path)
        return dict(groups)

    def text(self, path: Path) -> str:
        """Bytes that are not text survive, since they may be part of a file's name."""
        content = (self.root / path).read_bytes()
        return content.decode(json.detect_encoding(content), errors="surrogateescape")

    def inside(self, name: str, base: Path, where: Path) -> Path:
        """A path that the label file `where` gives, from `base`, as one relative to the root."""
        given = PurePosixPath(name.replace("\\", "/"))
        for root in (self.root.absolute(), self.root.resolve()):
            parts: list[str] = []
            for part in (root / base / given).parts:
                parts = parts[:-1] if part == ".." else [*parts, part]
            if Path(*parts).is_relative_to(root) and not re.match(r"[a-zA-Z]+:/", str(given)):
                return Path(*parts).relative_to(root)
        raise UserError(f"{self.root / where} names '{name}', which is outside the dataset")

    def closest(self, path: Path, candidates: list[Path]) -> Path | None:
        """The candidate that shares most words with `path`: `instances_val2017` with `val2017/`.

        Where the split that `path` names has images of its own, another split's are not meant.
        """
        if (split := split_of(path)) in self._image_splits:
            candidates = [each for each in candidates if split_of(each.parent) in (split, None)]
        ours = _words(path)
        return max(candidates, key=lambda each: len(_words(each) & ours), default=None)

    @cached_property
    def _image_splits(self) -> set[Split | None]:
        return {split_of(folder) for folder in {path.parent for path in self.photographs}} - {None}


def split_of(path: Path) -> Split | None:
    """The split that a path speaks of, going by the last of its parts to name one."""
    return next(filter(None, map(split_named, reversed(path.parts))), None)


def _words(path: Path) -> set[str]:
    return set(re.split(r"[/_.-]", path.with_suffix("").as_posix()))


def _holds_colours(path: Path) -> bool:
    """Ultralytics caches a photograph's pixels beside it, and then prefers that file."""
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        return False
    return array.dtype == np.uint8 and array.shape[2:] == (3,)
