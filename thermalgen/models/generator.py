"""A whole generator (transformer, two codecs and style names) and its folder on disk."""

from pathlib import Path
from typing import Literal, Self

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import nn

from dataset_curation.errors import UserError
from dataset_curation.schema import Document, Schema, read_json
from thermalgen.models.codec import Codec, CodecDescription
from thermalgen.models.sit import SiT, SiTShape
from thermalgen.models.storage import (
    DESCRIPTION,
    assign_weights,
    read_tensors,
    staged,
    write_tensors,
)

_WEIGHTS = "transformer/model.safetensors"


class StyleSlot(Schema):
    """A style's row among the transformer's embeddings, and its default guidance scale."""

    index: NonNegativeInt
    guidance: float = 1.0


class GeneratorDescription(Document):
    kind: Literal["generator"] = "generator"
    transformer: SiTShape
    embeddings: PositiveInt
    styles: dict[str, StyleSlot]
    size: PositiveInt
    thermal: CodecDescription
    rgb: CodecDescription


class Generator(nn.Module):
    """`size` is the side, in pixels, of the squares that it was trained on."""

    def __init__(
        self, transformer: SiT, thermal: Codec, rgb: Codec, styles: dict[str, StyleSlot], size: int
    ) -> None:
        super().__init__()
        self.transformer = transformer
        self.thermal = thermal
        self.rgb = rgb
        self.styles = styles
        self.size = size

    @property
    def stride(self) -> int:
        """Pixels along the side of a token. Working sizes are multiples of it."""
        return self.thermal.factor * self.transformer.shape.patch

    def slot(self, style: str | None) -> StyleSlot:
        if style is None:
            return StyleSlot(index=self.transformer.unconditional)
        if style not in self.styles:
            raise UserError(f"unknown style '{style}'; the model has: {', '.join(self.styles)}")
        return self.styles[style]

    def save(self, folder: Path) -> None:
        with staged(folder) as scratch:
            write_tensors(self.transformer.state_dict(), scratch / _WEIGHTS)
            self.thermal.save(scratch / "thermal_vae")
            self.rgb.save(scratch / "rgb_vae")
            GeneratorDescription(
                transformer=self.transformer.shape,
                embeddings=self.transformer.styles.num_embeddings,
                styles=self.styles,
                size=self.size,
                thermal=self.thermal.description,
                rgb=self.rgb.description,
            ).write(scratch / DESCRIPTION)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / DESCRIPTION).exists():
            raise UserError(f"{folder} is not a generator: it has no {DESCRIPTION}")
        if read_json(folder / DESCRIPTION).get("kind") == "vae":
            raise UserError(f"{folder} is a VAE, not a generator: give the model of a SiT run")
        described = GeneratorDescription.read(folder / DESCRIPTION)
        tensors = read_tensors(folder / _WEIGHTS)
        thermal = Codec.load(described.thermal, 1, folder / "thermal_vae")
        rgb = Codec.load(described.rgb, 3, folder / "rgb_vae")
        with torch.device("meta"):
            sit = SiT(described.transformer, thermal.channels, rgb.channels, described.embeddings)
        assign_weights(sit, tensors, folder / _WEIGHTS)
        return cls(sit, thermal, rgb, described.styles, described.size)
