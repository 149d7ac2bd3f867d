"""What a labelled dataset holds: photographs to translate, and everything else to carry over."""

import re
from collections import defaultdict
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from dataset_curation.errors import UserError
from dataset_curation.images.files import SUFFIXES, list_images, open_image, read_bytes

_MASK_NAME = re.compile(
    r"mask|label|annot|segment|panoptic|stuffthing|(^|[/_.-])(seg|gt)([/_.-]|$)|gtfine|gtcoarse",
    re.I,
)
_MASK_COLOURS = 1024
# Loaders' caches describe the old images.
_NOT_CARRIED = (".cache", ".npy.cache", "thumbs.db", "desktop.ini")

# From the photographs that could not be translated to a file's new bytes, or None to leave it out.
Rewrite = Callable[[Set[Path]], bytes | None]


@dataclass
class Inventory:
    """Paths are relative to `root`. `labels` holds each photograph's own, by a member's name."""

    root: Path
    photographs: list[Path]
    others: list[Path]
    formats: set[str] = field(default_factory=set)
    rewrites: dict[Path, Rewrite] = field(default_factory=dict)
    labels: dict[Path, dict[str, bytes | Path]] = field(default_factory=lambda: defaultdict(dict))
    splits: dict[Path, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, root: Path) -> "Inventory":
        paths = [path.relative_to(root) for path in list_images(root, None)]
        pictures = [path for path in paths if path.suffix.lower() in SUFFIXES]
        masks = {path for path in pictures if _is_mask(root, path)}
        photographs = [path for path in pictures if path not in masks]
        if not photographs:
            raise UserError(f"no images in {root}")
        taken = set(photographs)
        others = [p for p in paths if p not in taken and not p.name.lower().endswith(_NOT_CARRIED)]
        inventory = cls(root, photographs, others)
        by_stem = inventory.by(lambda path: path.stem)
        for mask in sorted(masks):
            stems = mask.stem, re.sub(r"[_.-][a-zA-Z]+$", "", mask.stem)
            owner = closest(mask, next((by_stem[stem] for stem in stems if stem in by_stem), []))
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


def closest(path: Path, candidates: list[Path]) -> Path | None:
    """The candidate that shares most words with `path`: `instances_val2017` goes with `val2017/`."""

    def words(each: Path) -> set[str]:
        return set(re.split(r"[/_.-]", each.with_suffix("").as_posix()))

    ours = words(path)
    return max(candidates, key=lambda each: len(words(each) & ours), default=None)


def _is_mask(root: Path, path: Path) -> bool:
    """Named like one, lossless and of few colours, unlike photographs in a class named `mask`."""
    if path.suffix.lower() in (".jpg", ".jpeg") or not _MASK_NAME.search(
        path.with_suffix("").as_posix()
    ):
        return False
    try:
        with open_image(read_bytes(root / path)) as image:
            return image.mode not in ("RGB", "RGBA") or image.getcolors(_MASK_COLOURS) is not None
    except UserError:
        return False
