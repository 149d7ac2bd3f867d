"""The thermalizer: a U-Net from RGB to simulated temperatures."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from dataset_curation.errors import UserError
from dataset_curation.images.geometry import resize, with_longer_side
from dataset_curation.schema import Schema
from tfake.models.backbones import from_timm
from tfake.models.stored import Described, StoredModel, standardized
from tfake.regions import person, to_celsius
from thermalgen.data.inputs import ImageInput, as_rgb

Condition = Literal["cold", "warm"]
MAX_SIZE = 4096


class UNetShape(Schema):
    """The encoder has one stage for each width of the decoder. There is an output per condition."""

    encoder: str = "resnet34.a1_in1k"
    decoder: Annotated[list[PositiveInt], Field(min_length=2, max_length=5)] = [
        256,
        128,
        64,
        32,
        16,
    ]
    conditions: Annotated[list[Condition], Field(min_length=1, max_length=2)] = ["cold", "warm"]


class ThermalizerDescription(Described):
    """`working_size` is the longer side at which a portrait is thermalized by default."""

    kind: Literal["thermalizer"] = "thermalizer"
    shape: UNetShape
    working_size: Annotated[int, Field(gt=0, le=MAX_SIZE)]


class Thermalizer(StoredModel):
    DESCRIBED_BY = ThermalizerDescription
    description: ThermalizerDescription

    def __init__(self, description: ThermalizerDescription, pretrained: bool = False) -> None:
        from segmentation_models_pytorch import Unet

        super().__init__(description)
        shape = description.shape
        self.conditions: list[str] = list(shape.conditions)
        self.stride = 1 << len(shape.decoder)
        with from_timm(shape.encoder, pretrained):
            self.unet = Unet(
                f"tu-{shape.encoder}",
                encoder_depth=len(shape.decoder),
                encoder_weights=pretrained or None,
                decoder_channels=shape.decoder,
                classes=len(shape.conditions),
            )

    def forward(self, rgb: Tensor) -> Tensor:
        """(B, 3, H, W) in [0, 1] to (B, conditions, H, W), where 0 to 1 is 20 to 40 °C."""
        height, width = rgb.shape[2:]
        padded = F.pad(rgb, (0, -width % self.stride, 0, -height % self.stride), "replicate")
        return self.unet(standardized(padded))[..., :height, :width].float().sigmoid()

    def chosen(self, conditions: Sequence[str]) -> list[str]:
        """These conditions in the model's order, or all if none is named."""
        for condition in set(conditions) - set(self.conditions):
            raise UserError(f"this thermalizer was not trained for the {condition} condition")
        return [name for name in self.conditions if name in conditions or not conditions]

    def thermalize(
        self, image: ImageInput, mask: np.ndarray | None = None, size: int | None = None
    ) -> dict[str, np.ndarray]:
        """Simulated degrees Celsius by condition, at the image's size.

        A `mask` of classes removes the background. `size` is the longer side to work at.
        """
        (scaled,) = self.scaled([as_rgb(image)], [mask], size)
        return dict(zip(self.conditions, to_celsius(scaled), strict=True))

    @torch.inference_mode()
    def scaled(
        self, images: list[np.ndarray], masks: list[np.ndarray | None], size: int | None = None
    ) -> list[np.ndarray]:
        """For each (H, W, 3) uint8 image, (conditions, H, W) in [0, 1]."""
        size = size or self.description.working_size
        if not 0 < size <= MAX_SIZE:
            raise UserError(f"the working size must be from 1 to {MAX_SIZE}, not {size}")
        keeps, inputs = [], []
        for image, mask in zip(images, masks, strict=True):
            shape = image.shape[:2]
            if mask is not None and mask.shape != shape:
                raise UserError(f"the mask is {mask.shape}, but the image is {shape}")
            keeps.append(np.ones(shape, bool) if mask is None else person(mask))
            inputs.append(resize(image * keeps[-1][..., None], *with_longer_side(shape, size)))
        results = {}
        for shape in {each.shape for each in inputs}:
            alike = [n for n, each in enumerate(inputs) if each.shape == shape]
            batch = torch.from_numpy(np.stack([inputs[n] for n in alike])).to(self.device)
            for n, made in zip(
                alike, self(batch.permute(0, 3, 1, 2) / 255).cpu().numpy(), strict=True
            ):
                results[n] = np.stack([resize(each, *keeps[n].shape) for each in made]) * keeps[n]
        return [results[n] for n in range(len(images))]
