"""RGB and a style in, thermal out."""

import hashlib
import math
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dataset_curation.errors import UserError
from dataset_curation.images.geometry import resize
from thermalgen.conditioning import StyleChoice, shares_of, spelling
from thermalgen.data.inputs import ImageInput, as_rgb_arrays
from thermalgen.flow import MOST_JUMPS, check_solver
from thermalgen.hardware import default_device
from thermalgen.models.generator import Generator
from thermalgen.models.loading import load_generator
from thermalgen.models.styles import AddedStyle
from thermalgen.sampler import Sampler, Sampling

__all__ = ["Sampling", "ThermalGenOutput", "ThermalGenPipeline"]
_STEPS = 16


@dataclass(frozen=True)
class ThermalGenOutput:
    """Relative intensity, never temperature. Each image has the size of its input.

    `pil` is a list of 8-bit gray images. `np` is (B, H, W, 1) and `pt` is (B, 1, H, W), float32
    in [0, 1]; inputs of several sizes give a list of such images.
    """

    images: Any


class ThermalGenPipeline:
    def __init__(self, model: Generator, tuned: bool = True) -> None:
        self.model, self.tuned = model, tuned
        self._latest: tuple[Hashable, Sampler] | None = None
        self._in_use = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.tuned)

    @classmethod
    def from_pretrained(
        cls, name: str | Path, device: str | torch.device | None = None, tuned: bool = True
    ) -> Self:
        """Load a folder, a Hub id or one of the authors' `.ckpt`, onto the GPU if there is one.

        `tuned` changes results only by rounding. It brings bfloat16 where that is faster, CUDA
        graphs on a GPU, and Winograd's convolution on other CPUs. Without it, all is float32.
        """
        model = load_generator(name).eval().requires_grad_(False)
        return cls(model, tuned).to(device or default_device())

    def save_pretrained(self, folder: str | Path) -> None:
        self.model.save(Path(folder))

    def add_style(self, path: str | Path) -> str:
        """Add a style that was trained on this model, and return its name."""
        return self.model.add_style(AddedStyle.load(Path(path).expanduser()))

    def to(self, device: str | torch.device) -> Self:
        self.model.to(device)
        self._latest = None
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
        style: StyleChoice = None,
        guidance_scale: float | None = None,
        num_inference_steps: int | None = None,
        solver: str = Sampling.solver,
        generator: torch.Generator | Sequence[torch.Generator] | None = None,
        latents: Tensor | None = None,
        output_type: Literal["pil", "np", "pt"] = "pil",
        batch_size: int = 16,
        tile: bool = False,
    ) -> ThermalGenOutput:
        """Translate paths, PIL images, or uint8 arrays or tensors.

        An image's noise depends on its own pixels and on `generator` (one, or one per image),
        not on the other images. `latents` (B, C, h, w) is that noise given outright, and fixes
        the working size. Otherwise each side is shrunk to at most the trained size, unless
        `tile` keeps the full resolution by working through windows.
        """
        sampling = self.resolve(Sampling(style, guidance_scale, num_inference_steps, solver))
        if output_type not in ("pil", "np", "pt"):
            raise UserError(f"output_type must be 'pil', 'np' or 'pt', not {output_type!r}")
        if batch_size < 1:
            raise UserError(f"batch_size must be at least 1, not {batch_size}")
        sources = as_rgb_arrays(images)
        if latents is None:
            seeds = _draw_seeds(generator, len(sources))
            noise = [
                self.noise(seed, _name_of(source), *self.working_size(*source.shape[:2], tile=tile))
                for seed, source in zip(seeds, sources, strict=True)
            ]
        else:
            self._check_latents(latents, len(sources))
            noise = list(latents)
        thermal = self._translate(sources, noise, sampling, batch_size, tile)
        return ThermalGenOutput(_package(thermal, output_type))

    def resolve(self, sampling: Sampling) -> Sampling:
        """Check `sampling` against the model, spell out its style, and fill in its defaults."""
        most, steps = self.model.max_guidance, sampling.steps
        steps = (MOST_JUMPS if most else _STEPS) if steps is None else steps
        check_solver(sampling.solver, steps)
        shares, guidance = shares_of(self.model, sampling.style), sampling.guidance
        if guidance is None:
            guidance = self._default_guidance(shares)
        if not 0 <= guidance < math.inf:
            raise UserError(f"the guidance scale must be 0 or more, not {guidance}")
        if most and (steps > MOST_JUMPS or sampling.solver != "euler"):
            raise UserError(f"this model is distilled: it takes 1 to {MOST_JUMPS} Euler steps")
        if most and not 1 <= guidance <= most:
            raise UserError(
                f"this model was distilled for guidance from 1 to {most:g}, not {guidance:g}"
            )
        return Sampling(spelling(shares), float(guidance), steps, sampling.solver)

    def working_size(self, height: int, width: int, *, tile: bool = False) -> tuple[int, int]:
        """Each side in whole tokens: no longer than the model has seen, or with `tile`, padded."""
        stride, most = self.model.stride, self.model.size
        rows, columns = (
            -(-side // stride) if tile else max(min(side, most) // stride, 1)
            for side in (height, width)
        )
        return rows * stride, columns * stride

    def noise(self, seed: int, name: str, height: int, width: int) -> Tensor:
        """Starting noise for one image of this working size, the same on every device."""
        codec = self.model.thermal
        shape = codec.channels, height // codec.factor, width // codec.factor
        entropy = hashlib.sha256(f"{seed} {name}".encode()).digest()
        random = np.random.default_rng(int.from_bytes(entropy))
        return torch.from_numpy(random.standard_normal(shape, np.float32))

    def generate(self, rgb: Tensor, noise: Tensor, sampling: Sampling) -> Tensor:
        """(B, H, W, 3) uint8 at the working size to (B, 1, H, W) float32 in [0, 1]."""
        with self._sampler(self.resolve(sampling)) as sampler:
            return sampler.whole(rgb, noise)

    @contextmanager
    def _sampler(self, sampling: Sampling) -> Iterator[Sampler]:
        """The last call's, with its graphs and merged weights, while nothing has changed. It
        holds buffers, so threads take turns."""
        with self._in_use:
            weights = self.model.transformer.parameters()
            state = [(p.data_ptr(), p.is_inference() or p._version) for p in weights]
            key = sampling, self.tuned, self.model, *state
            if self._latest is None or self._latest[0] != key:
                self._latest = None  # Its memory is freed first.
                self._latest = key, Sampler(self.model, sampling, self.tuned)
            yield self._latest[1]

    def _translate(
        self,
        sources: Sequence[np.ndarray],
        noise: Sequence[Tensor],
        sampling: Sampling,
        batch_size: int,
        tile: bool,
    ) -> list[np.ndarray]:
        factor = self.model.thermal.factor
        thermal: dict[int, np.ndarray] = {}
        for shape in {each.shape for each in noise}:
            size = shape[1] * factor, shape[2] * factor
            alike = [index for index, each in enumerate(noise) if each.shape == shape]
            padded = {
                i
                for i in alike
                if tile and self.working_size(*sources[i].shape[:2], tile=tile) == size
            }
            together = 1 if tile else batch_size
            for start in range(0, len(alike), together):
                batch = alike[start : start + together]
                fitted = [(_pad if i in padded else resize)(sources[i], *size) for i in batch]
                inputs = torch.from_numpy(np.stack(fitted)), torch.stack([noise[i] for i in batch])
                with self._sampler(sampling) as sampler:
                    made = sampler.tiled(*inputs, batch_size) if tile else sampler.whole(*inputs)
                if not made.isfinite().all():
                    raise UserError("the model gave NaN: its weights are bad, or the guidance huge")
                for index, image in zip(batch, made[:, 0].cpu().numpy(), strict=True):
                    height, width = sources[index].shape[:2]
                    image = image[:height, :width] if index in padded else image
                    thermal[index] = resize(image, height, width).clip(0, 1)
        return [thermal[index] for index in range(len(sources))]

    def _default_guidance(self, shares: Mapping[str, float]) -> float:
        defaults = {name: self.model.styles[name].guidance for name in shares}
        return 1 + sum(share * (defaults[name] - 1) for name, share in shares.items())

    def _check_latents(self, latents: Tensor, count: int) -> None:
        channels, patch = self.model.thermal.channels, self.model.transformer.shape.patch
        shape = tuple(latents.shape)
        fits = len(shape) == 4 and shape[:2] == (count, channels)
        if not fits or any(side == 0 or side % patch for side in shape[2:]):
            raise UserError(
                f"latents must be ({count}, {channels}, h, w) with h and w multiples of "
                f"{patch}, not {shape}"
            )


def _name_of(pixels: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()


def _pad(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.pad(pixels, ((0, height - len(pixels)), (0, width - pixels.shape[1]), (0, 0)), "edge")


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
