"""`manifest.json`: what a curated folder holds. Written last, it names only whole shards."""

import re
from pathlib import Path
from typing import Self

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import Window
from dataset_curation.schema import Document, Schema
from dataset_curation.splits import Split

MANIFEST = "manifest.json"


class Shard(Schema):
    """One tar and its index. `path` is relative to the dataset's folder."""

    path: str
    count: int
    bytes: int
    sha256: str
    index_sha256: str


class Rejection(Schema):
    name: str
    reason: str


class Style(Schema):
    """One camera or look. `window` is the range of raw counts that maps to [0, 1]."""

    splits: dict[Split, list[Shard]] = {}
    window: Window | None = None
    rejections: list[Rejection] = []

    def count(self, split: Split) -> int:
        return sum(shard.count for shard in self.splits.get(split, []))


class Manifest(Document):
    styles: dict[str, Style] = {}

    @classmethod
    def of(cls, folder: Path) -> Self:
        if not folder.is_dir():
            raise UserError(f"no data folder {folder}: make one with `thermalgen curate`")
        if not (folder / MANIFEST).exists():
            raise UserError(f"{folder} has no {MANIFEST}: run `thermalgen curate` on raw images")
        return cls.read(folder / MANIFEST)

    def style(self, name: str) -> Style:
        if name not in self.styles:
            raise UserError(f"unknown style '{name}'; the data has: {', '.join(self.styles)}")
        return self.styles[name]


def check_style_name(name: str) -> None:
    """Style names become folder names and CSV cells, so they are kept to what is safe in both."""
    if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", name):
        raise UserError(
            f"style {name!r} must be up to 64 letters, digits or underscores, "
            "with dots, dashes or spaces only inside"
        )
