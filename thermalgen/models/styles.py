"""Styles: the slots of a model, and small files that add one to it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import NonNegativeInt, PositiveFloat
from safetensors import safe_open
from torch import Tensor

from dataset_curation.errors import UserError
from dataset_curation.schema import Document, Schema
from thermalgen.models.storage import read_tensors, write_tensors

STYLE_FILE = "style.safetensors"


class StyleSlot(Schema):
    """A style's default guidance, and for maps the metres that one generated pixel spans.

    `index` is its row among the transformer's embeddings. An added style has none.
    """

    index: NonNegativeInt | None = None
    guidance: float = 1.0
    resolution: PositiveFloat | None = None


class Levels(Schema):
    """The VAE sees a style's images, in [-1, 1], as `gain * image + offset`."""

    gain: PositiveFloat = 1.0
    offset: float = 0.0

    def apply(self, images: Tensor) -> Tensor:
        return images * self.gain + self.offset

    def undo(self, images: Tensor) -> Tensor:
        return (images - self.offset) / self.gain


class StyleDescription(Document):
    """`base` is the hash of the weights that the style was trained on."""

    kind: Literal["style"] = "style"
    name: str
    base: str
    slot: StyleSlot
    levels: Levels = Levels()


class StyleRun(Document):
    """Beside a run's style file: where its model is, so that the folder loads as a model too."""

    kind: Literal["style"] = "style"
    model: str


@dataclass(frozen=True)
class AddedStyle:
    """`adapters` holds, by linear layer, the (out, r) and (r, in) factors of its change."""

    description: StyleDescription
    embedding: Tensor
    adapters: Mapping[str, tuple[Tensor, Tensor]]

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.embedding.detach().cpu().numpy().tobytes()).hexdigest()

    def save(self, path: Path) -> None:
        tensors = {"embedding": self.embedding}
        for layer, (up, down) in self.adapters.items():
            tensors |= {f"{layer}.up": up, f"{layer}.down": down}
        write_tensors(tensors, path, {"thermalgen": self.description.model_dump_json()})

    @classmethod
    def load(cls, path: Path) -> Self:
        """`path` is the file, or the run or model folder that holds it."""
        places = path, path / STYLE_FILE, path / "model" / STYLE_FILE
        path = next((place for place in places if place.is_file()), path)
        if not path.is_file():
            raise UserError(f"no style file {path}")
        tensors = {name: tensor.clone() for name, tensor in read_tensors(path).items()}
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("thermalgen")
        layers = {name.rpartition(".")[0] for name in tensors} - {""}
        wanted = {"embedding", *(f"{layer}.{side}" for layer in layers for side in ("up", "down"))}
        if text is None or tensors.keys() != wanted:
            raise UserError(f"{path} is not a style file")
        adapters = {
            each: (tensors[f"{each}.up"], tensors[f"{each}.down"]) for each in sorted(layers)
        }
        return cls(StyleDescription.of_json(text, path), tensors["embedding"], adapters)
