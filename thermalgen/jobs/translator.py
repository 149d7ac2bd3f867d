"""A pipeline with one job's settings."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from thermalgen.conditioning import StyleChoice
from thermalgen.pipeline import Sampling, ThermalGenPipeline


@dataclass(frozen=True)
class Translator:
    """`sampling` is as the user gave it, so that another style brings its own default guidance."""

    pipe: ThermalGenPipeline
    sampling: Sampling
    seed: int = 0
    batch_size: int = 16
    tile: bool = False

    def __post_init__(self) -> None:
        self.pipe.resolve(self.sampling)

    def in_style(self, style: StyleChoice, guidance: float | None = None) -> Self:
        guidance = self.sampling.guidance if guidance is None else guidance
        return replace(self, sampling=replace(self.sampling, style=style, guidance=guidance))

    def facts(self) -> dict[str, Any]:
        """What every output records about itself. The model is named by the hash of its weights."""
        sampling, model = self.pipe.resolve(self.sampling), self.pipe.model
        return {
            "synthetic": True,
            "unit": "relative intensity",
            "model": model.identity(),
            **asdict(sampling),
            "seed": self.seed,
            "tile": self.tile,
        }

    def __call__(
        self, images: Sequence[np.ndarray], latents: torch.Tensor | None = None
    ) -> list[np.ndarray]:
        """(H, W, 3) uint8 images to (H, W) float32 in [0, 1]."""
        how = self.sampling
        output = self.pipe(
            images,
            style=how.style,
            guidance_scale=how.guidance,
            num_inference_steps=how.steps,
            solver=how.solver,
            generator=torch.Generator().manual_seed(self.seed),
            latents=latents,
            output_type="np",
            batch_size=self.batch_size,
            tile=self.tile,
        )
        return [image[..., 0] for image in output.images]
