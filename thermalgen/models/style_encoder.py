"""A frozen timm network whose view of the RGB image stands in for a named style (Table 8)."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dataset_curation.errors import UserError
from dataset_curation.schema import Document
from thermalgen.models.storage import assign_weights, read_tensors, write_tensors


class _Description(Document):
    architecture: str
    input_size: tuple[int, int]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class StyleEncoder(nn.Module):
    def __init__(self, network: Any, description: _Description) -> None:
        super().__init__()
        self.network, self._description = network.eval().requires_grad_(False), description
        self.features: int = network.head_hidden_size
        self.register_buffer(
            "levels", torch.tensor([description.mean, description.std]), persistent=False
        )

    @classmethod
    def pretrained(cls, name: str) -> Self:
        """`name` is as for `timm.create_model`, such as `resnet18.a1_in1k` or `local-dir:DIR`."""
        import timm

        try:
            network: Any = timm.create_model(name, pretrained=True, num_classes=0)
        except Exception as error:  # The Hub client raises its HTTP library's errors too.
            raise UserError(f"cannot load style_encoder={name}: {error}") from None
        config = network.pretrained_cfg
        fields = {key: config[key] for key in ("architecture", "mean", "std")}
        return cls(network, _Description(**fields, input_size=config["input_size"][1:]))

    @classmethod
    def load(cls, folder: Path) -> Self:
        import timm

        description = _Description.read(folder / "config.json")
        weights = folder / "model.safetensors"
        if not timm.is_model(description.architecture):
            raise UserError(f"{folder} needs a timm that has {description.architecture}")
        network = timm.create_model(description.architecture, num_classes=0)
        assign_weights(network, read_tensors(weights), weights)
        return cls(network, description)

    def save(self, folder: Path) -> None:
        write_tensors(self.network.state_dict(), folder / "model.safetensors")
        self._description.write(folder / "config.json")

    def forward(self, rgb: Tensor) -> Tensor:
        """(B, 3, H, W) in [-1, 1] to (B, features) with zero mean and unit variance."""
        mean, std = self.get_buffer("levels")[..., None, None]
        resized = F.interpolate(
            rgb / 2 + 0.5, self._description.input_size, mode="bilinear", antialias=True
        )
        return F.layer_norm(self.network((resized - mean) / std).float(), (self.features,))


def with_features(latents: Tensor, features: Tensor) -> Tensor:
    """Features travel as further channels of the RGB latents, the same at every place."""
    return torch.cat([latents, features[..., None, None].expand(-1, -1, *latents.shape[2:])], dim=1)


def without_features(condition: Tensor, channels: int) -> Tensor:
    """For the unconditional pass: only the RGB latents' own `channels`, and zeros after them."""
    return F.pad(condition[:, :channels], (0, 0, 0, 0, 0, condition.shape[1] - channels))
