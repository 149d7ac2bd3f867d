"""`manifest.json`: what a curated folder holds. Written last, it names only whole shards."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import field_validator

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import Unit, Window
from dataset_curation.schema import Document, Schema
from dataset_curation.splits import Split

MANIFEST = "manifest.json"
Scaling = Literal["none", "dataset", "fixed", "image"]
Kind = Literal["pairs", "rgb_faces", "thermal_faces", "textures"]


class Shard(Schema):
    """One tar of `count` samples, and its index. A block of a map is one sample of many `pairs`."""

    path: str
    count: int
    pairs: int
    bytes: int
    sha256: str
    index_sha256: str

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        if path.startswith("/") or ":" in path or ".." in path.split("/"):
            raise ValueError(f"{path!r} is not a path inside the folder")
        return path


class Rejection(Schema):
    name: str
    reason: str


class Rig(Schema):
    """How far one camera pair's RGB lies from its thermal image, in thermal pixels.

    `matrix` takes a thermal pixel to the matching place in the RGB image stretched to the same
    size, both measured from the centre. It is absent where the images gave no clear answer.
    """

    name: str
    pairs: int
    matrix: tuple[tuple[float, float, float], tuple[float, float, float]] | None
    error: float | None
    misaligned: bool
    aligned: bool = False

    @property
    def verdict(self) -> str:
        if self.matrix is None:
            return "not measurable; check the overlays"
        return "corrected" if self.aligned else "misaligned" if self.misaligned else "aligned"


class Style(Schema):
    """One camera or look, or by `kind` a set of single images. `terms` bind what is made of it.

    `window` is the range of values that models see as 0 to 1. By `scaling` it is `none` (all of
    8 bits), `dataset` (percentiles of the training images), `fixed`, or each `image`'s own.
    """

    kind: Kind = "pairs"
    terms: list[str] = []
    splits: dict[Split, list[Shard]] = {}
    unit: Unit = "relative"
    scaling: Scaling = "none"
    window: Window | None = (0.0, 255.0)
    rejections: list[Rejection] = []
    rigs: list[Rig] = []
    warnings: list[str] = []

    def count(self, split: Split) -> int:
        return sum(shard.pairs for shard in self.splits.get(split, []))


class Manifest(Document):
    styles: dict[str, Style] = {}

    @classmethod
    def of(cls, folder: Path) -> Self:
        if not folder.is_dir():
            raise UserError(f"no data folder {folder}: make one with `thermalgen curate`")
        if not (folder / MANIFEST).exists():
            raise UserError(f"{folder} has no {MANIFEST}: run `thermalgen curate` on raw images")
        return cls.read(folder / MANIFEST)

    def of_kind(self, *kinds: Kind) -> dict[str, Style]:
        return {name: style for name, style in self.styles.items() if style.kind in kinds}

    def style(self, name: str, kinds: Sequence[Kind] = ("pairs",)) -> Style:
        if name not in self.styles:
            raise UserError(f"unknown style '{name}'; the data has: {', '.join(self.styles)}")
        if (kind := self.styles[name].kind) not in kinds:
            raise UserError(f"style '{name}' holds {kind}, where {' or '.join(kinds)} are needed")
        return self.styles[name]


def check_style_name(name: str) -> None:
    """Style names become folder names and CSV cells, so they are kept to what is safe in both."""
    if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", name):
        raise UserError(
            f"style {name!r} must be up to 64 letters, digits or underscores, "
            "with dots, dashes or spaces only inside"
        )
