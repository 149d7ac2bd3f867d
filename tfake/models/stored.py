"""What the face models share: a description, and a folder that holds it beside the weights."""

from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from dataset_curation.errors import UserError
from dataset_curation.schema import Document, read_json
from thermalgen.hardware import default_device
from thermalgen.models.storage import (
    DESCRIPTION,
    assign_weights,
    find_model,
    read_tensors,
    staged,
    write_tensors,
)

_WEIGHTS = "model.safetensors"


class Described(Document):
    """`terms` are those of the data that the model learnt from."""

    # Lists that a model takes over from the one that it starts from.
    INHERITED: ClassVar[tuple[str, ...]] = ("terms",)

    kind: str
    terms: list[str] = []


class StoredModel(nn.Module):
    """A subclass is built from its description alone."""

    DESCRIBED_BY: ClassVar[type[Described]]

    def __init__(self, description: Any) -> None:
        super().__init__()
        self.description = description

    @classmethod
    def from_pretrained(cls, name: str | Path, device: str | torch.device | None = None) -> Self:
        """Load a folder, a training run or a Hub id, onto the GPU if there is one."""
        folder, wanted = find_model(name), cls.DESCRIBED_BY.model_fields["kind"].default
        if (kind := kind_of(folder)) != wanted:
            raise UserError(f"{name} is {f'a {kind}' if kind else 'not ours'}, not a {wanted}")
        model = cls(cls.DESCRIBED_BY.read(folder / DESCRIPTION))
        assign_weights(model, read_tensors(folder / _WEIGHTS), folder / _WEIGHTS)
        return model.eval().requires_grad_(False).to(device or default_device())

    def save_pretrained(self, folder: str | Path) -> None:
        with staged(Path(folder)) as scratch:
            write_tensors(self.state_dict(), scratch / _WEIGHTS)
            self.description.write(scratch / DESCRIPTION)

    def start_from(self, name: str, *keys: str) -> None:
        """Take the weights of another model, which must agree with this one in `keys`."""
        parent = self.from_pretrained(name, "cpu")
        for key in keys:
            theirs, ours = (getattr(each.description, key) for each in (parent, self))
            if theirs != ours:
                raise UserError(f"init_from={name} has {key} {theirs}, but the recipe has {ours}")
        self.load_state_dict(parent.state_dict())
        inherited = {
            key: list(
                dict.fromkeys(getattr(parent.description, key) + getattr(self.description, key))
            )
            for key in self.description.INHERITED
        }
        self.description = self.description.model_copy(update=inherited)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def kind_of(folder: Path) -> str | None:
    return read_json(folder / DESCRIPTION).get("kind") if (folder / DESCRIPTION).exists() else None


def standardized(images: Tensor) -> Tensor:
    """(B, 1 or 3, H, W) in [0, 1] as ImageNet's networks take them."""
    mean, deviation = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    standard = (images - mean[:, None, None]) / deviation[:, None, None]
    return standard.contiguous(memory_format=torch.channels_last)
