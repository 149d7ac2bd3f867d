"""A whole generator (transformer, two codecs and style names) and its folder on disk."""

from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

from dataset_curation.errors import UserError
from dataset_curation.schema import Document, read_json
from thermalgen.models.codec import Codec, CodecDescription
from thermalgen.models.sit import SiT, SiTShape
from thermalgen.models.storage import (
    DESCRIPTION,
    assign_weights,
    read_tensors,
    staged,
    weights_hash,
    write_tensors,
)
from thermalgen.models.style_encoder import StyleEncoder
from thermalgen.models.styles import AddedStyle, StyleSlot

_WEIGHTS = "transformer/model.safetensors"


class GeneratorDescription(Document):
    kind: Literal["generator"] = "generator"
    transformer: SiTShape
    embeddings: PositiveInt
    styles: dict[str, StyleSlot]
    size: PositiveInt
    thermal: CodecDescription
    rgb: CodecDescription
    style_encoder: bool = False
    # Set for a distilled model.
    max_guidance: PositiveFloat | None = None


class Generator(nn.Module):
    """`size` is the side, in pixels, of the squares that it was trained on."""

    def __init__(
        self,
        transformer: SiT,
        thermal: Codec,
        rgb: Codec,
        styles: dict[str, StyleSlot],
        size: int,
        encoder: StyleEncoder | None = None,
    ) -> None:
        super().__init__()
        self.transformer = transformer
        self.thermal = thermal
        self.rgb = rgb
        self.styles = styles
        self.size = size
        self.encoder = encoder
        self.added: dict[str, AddedStyle] = {}

    @property
    def stride(self) -> int:
        """Pixels along the side of a token. Working sizes are multiples of it."""
        return self.thermal.factor * self.transformer.shape.patch

    @property
    def max_guidance(self) -> float | None:
        """The strongest guidance that a distilled model has learnt, and None for any other."""
        return None if self.transformer.jump_in is None else self.transformer.jump_in.max_guidance

    def refuse_if_distilled(self) -> None:
        if self.max_guidance:
            raise UserError("a distilled model cannot be trained further: start from its teacher")

    @cached_property
    def fingerprint(self) -> str:
        """The hash of the transformer's weights, which a style file must match."""
        return weights_hash(self.transformer)

    def identity(self) -> str:
        """A short name for these very weights, added styles included."""
        added = [style.fingerprint for _, style in sorted(self.added.items())]
        return "+".join(digest[:12] for digest in [self.fingerprint, *added])

    def add_style(self, style: AddedStyle) -> str:
        name = style.description.name
        if style.description.base != self.fingerprint:
            raise UserError(
                f"style '{name}' was made for another model: train it again on this one"
            )
        if name in self.styles:
            raise UserError(f"the model has a style '{name}' already")
        self.added[name] = style
        self.styles = self.styles | {name: style.description.slot}
        return name

    def save(self, folder: Path) -> None:
        with staged(folder) as scratch:
            write_tensors(self.transformer.state_dict(), scratch / _WEIGHTS)
            self.thermal.save(scratch / "thermal_vae")
            self.rgb.save(scratch / "rgb_vae")
            if self.encoder is not None:
                self.encoder.save(scratch / "style_encoder")
            for name, style in self.added.items():
                style.save(scratch / "styles" / f"{name}.safetensors")
            GeneratorDescription(
                transformer=self.transformer.shape,
                embeddings=self.transformer.styles.num_embeddings,
                styles=self.styles,
                size=self.size,
                thermal=self.thermal.description,
                rgb=self.rgb.description,
                style_encoder=self.encoder is not None,
                max_guidance=self.max_guidance,
            ).write(scratch / DESCRIPTION)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / DESCRIPTION).exists():
            raise UserError(f"{folder} is not a generator: it has no {DESCRIPTION}")
        if (kind := read_json(folder / DESCRIPTION).get("kind", "generator")) != "generator":
            kind = "VAE" if kind == "vae" else kind
            raise UserError(f"{folder} is a {kind}, not a generator: give the model of a SiT run")
        described = GeneratorDescription.read(folder / DESCRIPTION)
        tensors = read_tensors(folder / _WEIGHTS)
        thermal = Codec.load(described.thermal, 1, folder / "thermal_vae")
        rgb = Codec.load(described.rgb, 3, folder / "rgb_vae")
        encoder = StyleEncoder.load(folder / "style_encoder") if described.style_encoder else None
        with torch.device("meta"):
            sit = SiT(
                described.transformer,
                thermal.channels,
                rgb.channels,
                described.embeddings,
                encoder.features if encoder else 0,
                described.max_guidance,
            )
        assign_weights(sit, tensors, folder / _WEIGHTS)
        own = {name: slot for name, slot in described.styles.items() if slot.index is not None}
        model = cls(sit, thermal, rgb, own, described.size, encoder)
        for name in (name for name in described.styles if name not in own):
            model.add_style(AddedStyle.load(folder / "styles" / f"{name}.safetensors"))
        return model
