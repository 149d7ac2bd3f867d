"""RGB and a style in, thermal out."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dataset_curation.errors import UserError
from dataset_curation.images.geometry import resize
from thermalgen.data.inputs import ImageInput, as_rgb_arrays, rgb_to_model_range
from thermalgen.flow import ADAPTIVE_SOLVERS, check_solver, guide, integrate
from thermalgen.hardware import default_device, has_fast_bf16
from thermalgen.models.generator import Generator
from thermalgen.models.loading import load_generator


@dataclass(frozen=True)
class Sampling:
    """How to sample. `style=None` is unconditional; `guidance=None` is the style's default."""

    style: str | None = None
    guidance: float | None = None
    steps: int = 16
    solver: str = "euler"


@dataclass(frozen=True)
class ThermalGenOutput:
    """Relative intensity, never temperature. Each image has the size of its input.

    `pil` is a list of 8-bit gray images. `np` is (B, H, W, 1) and `pt` is (B, 1, H, W), float32
    in [0, 1]; inputs of several sizes give a list of such images.
    """

    images: Any


class ThermalGenPipeline:
    def __init__(self, model: Generator) -> None:
        self.model = model

    @classmethod
    def from_pretrained(cls, name: str | Path, device: str | torch.device | None = None) -> Self:
        """Load a folder or a Hub id, onto the GPU if there is one."""
        model = load_generator(name).eval().requires_grad_(False)
        return cls(model).to(device or default_device())

    def save_pretrained(self, folder: str | Path) -> None:
        self.model.save(Path(folder))

    def to(self, device: str | torch.device) -> Self:
        self.model.to(device)
        return self

    @property
    def device(self) -> torch.device:
        return self.model.transformer.out.weight.device

    @property
    def styles(self) -> list[str]:
        return list(self.model.styles)

    def __call__(
        self,
        images: ImageInput | Sequence[ImageInput],
        style: str | None = None,
        guidance_scale: float | None = None,
        num_inference_steps: int = Sampling.steps,
        solver: str = Sampling.solver,
        generator: torch.Generator | Sequence[torch.Generator] | None = None,
        latents: Tensor | None = None,
        output_type: Literal["pil", "np", "pt"] = "pil",
        batch_size: int = 16,
    ) -> ThermalGenOutput:
        """Translate paths, PIL images, or uint8 arrays or tensors.

        An image's noise depends on its own pixels and on `generator` (one, or one per image),
        not on the other images. `latents` (B, C, h, w) is that noise given outright, and fixes
        the working size. Otherwise each side is shrunk to at most the trained size.
        """
        sampling = self.resolve(Sampling(style, guidance_scale, num_inference_steps, solver))
        if output_type not in ("pil", "np", "pt"):
            raise UserError(f"output_type must be 'pil', 'np' or 'pt', not {output_type!r}")
        if batch_size < 1:
            raise UserError(f"batch_size must be at least 1, not {batch_size}")
        sources = as_rgb_arrays(images)
        if latents is None:
            rgb = [resize(source, *self.working_size(*source.shape[:2])) for source in sources]
            seeds = _draw_seeds(generator, len(rgb))
            noise = [
                self.noise(seed, hashlib.sha256(pixels.tobytes()).hexdigest(), *pixels.shape[:2])
                for seed, pixels in zip(seeds, rgb, strict=True)
            ]
        else:
            size = self._size_of(latents, len(sources))
            rgb, noise = [resize(source, *size) for source in sources], list(latents)

        thermal: dict[int, np.ndarray] = {}
        for shape in {pixels.shape for pixels in rgb}:
            alike = [index for index, pixels in enumerate(rgb) if pixels.shape == shape]
            for start in range(0, len(alike), batch_size):
                batch = alike[start : start + batch_size]
                pixels = torch.from_numpy(np.stack([rgb[index] for index in batch]))
                generated = self.generate(pixels, torch.stack([noise[i] for i in batch]), sampling)
                for index, image in zip(batch, generated[:, 0].cpu().numpy(), strict=True):
                    thermal[index] = resize(image, *sources[index].shape[:2]).clip(0, 1)
        return ThermalGenOutput(_package([thermal[i] for i in range(len(rgb))], output_type))

    def resolve(self, sampling: Sampling) -> Sampling:
        """Check `sampling` against the model, and fill in the style's default guidance."""
        check_solver(sampling.solver, sampling.steps)
        slot = self.model.slot(sampling.style)
        guidance = slot.guidance if sampling.guidance is None else sampling.guidance
        if not 0 <= guidance < math.inf:
            raise UserError(f"the guidance scale must be 0 or more, not {guidance}")
        return Sampling(sampling.style, guidance, sampling.steps, sampling.solver)

    def working_size(self, height: int, width: int) -> tuple[int, int]:
        """Each side in whole tokens, and no longer than any side that the model has seen."""
        stride = self.model.stride
        rows, columns = (max(min(side, self.model.size) // stride, 1) for side in (height, width))
        return rows * stride, columns * stride

    def noise(self, seed: int, name: str, height: int, width: int) -> Tensor:
        """Starting noise for one image of this working size, the same on every device."""
        codec = self.model.thermal
        shape = codec.channels, height // codec.factor, width // codec.factor
        entropy = hashlib.sha256(f"{seed} {name}".encode()).digest()
        random = np.random.default_rng(int.from_bytes(entropy))
        return torch.from_numpy(random.standard_normal(shape, np.float32))

    @torch.no_grad()
    def generate(self, rgb: Tensor, noise: Tensor, sampling: Sampling) -> Tensor:
        """(B, H, W, 3) uint8 at the working size to (B, 1, H, W) float32 in [0, 1]."""
        sampling = self.resolve(sampling)
        model, device = self.model, self.device
        noise = noise.to(device, torch.float32)
        adaptive = sampling.solver in ADAPTIVE_SOLVERS
        # An adaptive solver would chase bfloat16's rounding, and would size its steps for the
        # whole batch, making each image depend on the others.
        bf16 = device.type == "cuda" and has_fast_bf16(device) and not adaptive
        together = 1 if adaptive else len(noise)
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            condition = model.rgb.latents(model.rgb.moments(rgb_to_model_range(rgb.to(device))))
            groups = zip(noise.split(together), condition.split(together), strict=True)
            latents = torch.cat([self._solve(*group, sampling) for group in groups])
            thermal = model.thermal.decode(latents)
        return (thermal.float() / 2 + 0.5).clamp(0, 1)

    def _solve(self, noise: Tensor, condition: Tensor, sampling: Sampling) -> Tensor:
        transformer, scale = self.model.transformer, sampling.guidance
        assert scale is not None
        rows = [self.model.slot(sampling.style).index]
        if scale != 1 and sampling.style is not None:
            rows.append(transformer.unconditional)
        style = torch.tensor(rows, device=noise.device).repeat_interleave(len(noise))
        condition = torch.cat([condition] * len(rows))

        def velocity(state: Tensor, time: Tensor) -> Tensor:
            state, time = torch.cat([state] * len(rows)), torch.cat([time] * len(rows))
            predicted = transformer(state, time, style, condition).float()
            styled, unconditional = predicted[: len(noise)], predicted[len(noise) :]
            return styled if len(rows) == 1 else guide(styled, unconditional, scale)

        return integrate(velocity, noise, sampling.solver, sampling.steps)

    def _size_of(self, latents: Tensor, count: int) -> tuple[int, int]:
        codec, patch = self.model.thermal, self.model.transformer.shape.patch
        shape = tuple(latents.shape)
        fits = len(shape) == 4 and shape[:2] == (count, codec.channels)
        if not fits or any(side == 0 or side % patch for side in shape[2:]):
            raise UserError(
                f"latents must be ({count}, {codec.channels}, h, w) with h and w multiples of "
                f"{patch}, not {shape}"
            )
        return shape[2] * codec.factor, shape[3] * codec.factor


def _draw_seeds(
    generator: torch.Generator | Sequence[torch.Generator] | None, count: int
) -> list[int]:
    def draw(source: torch.Generator | None) -> int:
        device = source.device if source else "cpu"
        return int(torch.randint(1 << 62, (), generator=source, device=device))

    if not isinstance(generator, Sequence):
        return [draw(generator)] * count
    if len(generator) != count:
        raise UserError(f"{len(generator)} generators were given for {count} images")
    return [draw(each) for each in generator]


def _package(images: list[np.ndarray], output_type: str) -> Any:
    if output_type == "pil":
        return [Image.fromarray((image * 255).round().astype(np.uint8)) for image in images]
    alike = len({image.shape for image in images}) == 1
    if output_type == "np":
        arrays = [image[..., None] for image in images]
        return np.stack(arrays) if alike else arrays
    tensors = [torch.from_numpy(image)[None] for image in images]
    return torch.stack(tensors) if alike else tensors
