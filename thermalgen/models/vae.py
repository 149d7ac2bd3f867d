"""KL-VAEs on diffusers' `AutoencoderKL`: building, folding to one channel, saving and loading."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from dataset_curation.errors import UserError
from dataset_curation.files import write_atomically
from dataset_curation.schema import Document, Schema, read_json
from thermalgen.models.lightning import find_checkpoint, holds_vae, read_checkpoint
from thermalgen.models.storage import (
    DESCRIPTION,
    assign_weights,
    find_model,
    read_tensors,
    write_tensors,
)

if TYPE_CHECKING:
    from diffusers import AutoencoderKL

STABLE_DIFFUSION_VAE = "stabilityai/sd-vae-ft-ema"
_WEIGHTS = "diffusion_pytorch_model.safetensors"
# The Stable Diffusion VAEs were saved before diffusers renamed its attention layers.
_RENAMED = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}


class VaeShape(Schema):
    """Each of `widths` after the first halves the image. The defaults are the paper's."""

    widths: tuple[PositiveInt, ...] = Field((128, 256, 512, 512), min_length=1)
    layers: PositiveInt = 2
    latent_channels: PositiveInt = 4
    groups: PositiveInt = 32
    attention: bool = True

    @model_validator(mode="after")
    def _groups_divide_widths(self) -> Self:
        if any(width % self.groups for width in self.widths):
            raise ValueError(f"{self.groups} groups do not divide each of widths {self.widths}")
        return self

    def config(self, channels: int) -> dict[str, Any]:
        return {
            "in_channels": channels,
            "out_channels": channels,
            "block_out_channels": list(self.widths),
            "down_block_types": ["DownEncoderBlock2D"] * len(self.widths),
            "up_block_types": ["UpDecoderBlock2D"] * len(self.widths),
            "layers_per_block": self.layers,
            "latent_channels": self.latent_channels,
            "norm_num_groups": self.groups,
            "mid_block_add_attention": self.attention,
        }


class VaeDescription(Document):
    kind: Literal["vae"] = "vae"


def build_vae(config: Mapping[str, Any]) -> "AutoencoderKL":
    """A VAE with random weights. diffusers takes seconds to import, so that waits until here."""
    from diffusers import AutoencoderKL

    return AutoencoderKL.from_config(dict(config))


def assemble_vae(
    config: Mapping[str, Any], tensors: Mapping[str, Tensor], source: Path
) -> "AutoencoderKL":
    from diffusers import AutoencoderKL  # noqa: F401 (not to be imported on the meta device)

    with torch.device("meta"):
        vae = build_vae(config)
    old_name = re.compile(rf"(?<=attentions\.0\.)({'|'.join(_RENAMED)})(?=\.)")
    renamed = {old_name.sub(lambda old: _RENAMED[old[0]], name): t for name, t in tensors.items()}
    assign_weights(vae, renamed, source)
    return vae


def load_vae(name: str | Path, channels: int) -> tuple["AutoencoderKL", bool]:
    """Load any diffusers KL-VAE for images of `channels`, or the authors' thermal `.ckpt`.

    The flag says that its latent scale was not measured on such images.
    """
    if checkpoint := find_checkpoint(name):
        settings, stored = read_checkpoint(checkpoint)
        if channels != 1 or not holds_vae(stored):
            raise UserError(f"{checkpoint} is not a VAE for {channels}-channel images")
        own = {k.removeprefix("model."): t for k, t in stored.items() if k.startswith("model.")}
        return assemble_vae(settings.get("vae_config", VaeShape().config(1)), own, checkpoint), True
    folder = find_model(name)
    if (folder / DESCRIPTION).exists():
        if read_json(folder / DESCRIPTION).get("kind") == "generator":
            raise UserError(f"{folder} is a generator, not a VAE; its VAE is in thermal_vae/")
        VaeDescription.read(folder / DESCRIPTION)
    config = read_json(folder / "config.json")
    if config.get("_class_name") != "AutoencoderKL":
        raise UserError(f"{folder} is not a KL-VAE: its config.json names no AutoencoderKL")
    tensors = read_tensors(folder / _WEIGHTS)
    found = config.get("in_channels", 3)
    fold = (found, channels) == (3, 1)
    if fold:
        config, tensors = config | {"in_channels": 1, "out_channels": 1}, _fold(tensors)
    elif found != channels:
        raise UserError(f"{folder} is a VAE for {found}-channel images, and {channels} are needed")
    return assemble_vae(config, tensors, folder / _WEIGHTS), fold


def save_vae(vae: "AutoencoderKL", folder: Path, **changes: Any) -> None:
    """Write a folder that diffusers also loads, with `changes` to its config."""
    config = {key: value for key, value in vae.config.items() if not key.startswith("_")}
    config |= {"_class_name": "AutoencoderKL", **changes}
    write_tensors(vae.state_dict(), folder / _WEIGHTS)
    write_atomically(folder / "config.json", json.dumps(config, indent=1).encode())
    VaeDescription().write(folder / DESCRIPTION)


def vae_blocks(part: nn.Module) -> list[nn.Module]:
    """The residual blocks of a VAE, or of its encoder or decoder."""
    return [module for module in part.modules() if type(module).__name__ == "ResnetBlock2D"]


def _fold(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Weights that treat gray as three equal channels, and return the mean of three."""
    folded = dict(tensors)
    for name, tensor in tensors.items():
        if name == "encoder.conv_in.weight":
            folded[name] = tensor.float().sum(1, keepdim=True)
        elif name.startswith("decoder.conv_out."):
            folded[name] = tensor.float().mean(0, keepdim=True)
    return folded
