"""What a labelled dataset holds: photographs to translate, and everything else to carry over."""

import re
from collections import defaultdict
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from dataset_curation.errors import UserError
from dataset_curation.images.files import SUFFIXES, list_images, open_image, read_bytes
from dataset_curation.splits import split_named

_MASK_NAME = re.compile(
    r"mask|label|annot|segment|panoptic|stuffthing|(^|[/_.-])(seg|gt|ann)([/_.-]|$)|gtfine|gtcoarse",
    re.I,
)
_MASK_COLOURS = 1024
# Photographs that cannot be read. Carried over, they would put RGB into the thermal dataset.
_UNSUPPORTED = frozenset({".avif", ".heic", ".heif", ".gif", ".jp2", ".jxl", ".dng", ".mpo"})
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
    splits: dict[Path, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, root: Path) -> "Inventory":
        paths = [path.relative_to(root) for path in list_images(root, None)]
        pictures = [path for path in paths if path.suffix.lower() in SUFFIXES | _UNSUPPORTED]
        named = {path for path in pictures if _MASK_NAME.search(path.with_suffix("").as_posix())}
        stems = {path.stem for path in pictures if path not in named}
        masks = {path for path in named if _is_mask(root / path, bool(_stems(path) & stems))}
        photographs = [path for path in pictures if path not in masks]
        if not photographs:
            raise UserError(f"no images in {root}")
        # Ultralytics caches a photograph's pixels beside it, and then prefers that file.
        taken = {*photographs, *(path.with_suffix(".npy") for path in photographs)}
        others = [p for p in paths if p not in taken and not p.name.lower().endswith(_NOT_CARRIED)]
        inventory = cls(root, photographs, others, len(masks))
        by_stem = inventory.by(lambda path: path.stem)
        for mask in sorted(masks):
            found = [path for stem in sorted(_stems(mask)) for path in by_stem.get(stem, [])]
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
        return (self.root / path).read_text("utf-8-sig", errors="surrogateescape")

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
        if (split := _split(path)) in self._image_splits:
            candidates = [each for each in candidates if _split(each.parent) in (split, None)]
        ours = _words(path)
        return max(candidates, key=lambda each: len(_words(each) & ours), default=None)

    @cached_property
    def _image_splits(self) -> set[str | None]:
        return {_split(folder) for folder in {path.parent for path in self.photographs}} - {None}


def _split(path: Path) -> str | None:
    return next(filter(None, map(split_named, path.parts)), None)


def _words(path: Path) -> set[str]:
    return set(re.split(r"[/_.-]", path.with_suffix("").as_posix()))


def _stems(mask: Path) -> set[str]:
    """The stems that its photograph may have."""
    return {mask.stem, re.sub(r"[_.-][a-zA-Z]+$", "", mask.stem)}


def _is_mask(path: Path, has_partner: bool) -> bool:
    """For a picture that is named like a mask, as photographs in a class called `mask` are too."""
    if path.suffix.lower() == ".gif":
        return has_partner
    try:
        with open_image(read_bytes(path)) as image:
            if image.format not in ("JPEG", "MPO"):
                return image.mode not in ("RGB", "RGBA") or bool(image.getcolors(_MASK_COLOURS))
            levels = sorted(image.convert("L").histogram())
            return has_partner and sum(levels[-16:]) > 0.9 * sum(levels)
    except UserError:
        return False
