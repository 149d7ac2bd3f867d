"""Running the flow on tensors at the working size: whole, or through windows."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from thermalgen.conditioning import StyleChoice, conditioning, shares_of
from thermalgen.data.inputs import rgb_to_model_range
from thermalgen.flow import ADAPTIVE_SOLVERS, integrate
from thermalgen.hardware import has_fast_bf16
from thermalgen.models.generator import Generator
from thermalgen.models.style_encoder import with_features
from thermalgen.replay import Replayed
from thermalgen.velocity import GuidedVelocity
from thermalgen.windows import Windows
from thermalgen.winograd import Winograd

# On a CPU a narrower transformer gains too little from bfloat16 to pay for its casts.
_MIN_BF16_WIDTH = 256


@dataclass(frozen=True)
class Sampling:
    """How to sample. `style=None` is unconditional. Any other None is the model's default."""

    style: StyleChoice = None
    guidance: float | None = None
    steps: int | None = None
    solver: str = "euler"


def window_step(model: Generator) -> int:
    """Pixels between windows. They overlap by a quarter and one latent cell more, which staggers
    their tokens, so that no window's border is also an edge of its neighbour's tokens."""
    cells = model.size // model.thermal.factor
    return max(cells - cells // 4 - 1, 1) * model.thermal.factor


class Sampler:
    """`sampling` must have its defaults filled in. `tuned` is as for the pipeline."""

    def __init__(self, model: Generator, sampling: Sampling, tuned: bool) -> None:
        assert sampling.guidance is not None and sampling.steps is not None
        self._model, self._sampling, self._steps = model, sampling, sampling.steps
        self._device = model.transformer.out.weight.device
        self._adaptive = sampling.solver in ADAPTIVE_SOLVERS
        self._tuned, tuned_gpu = tuned, tuned and self._device.type == "cuda"
        gains = tuned_gpu or (tuned and model.transformer.shape.width >= _MIN_BF16_WIDTH)
        # An adaptive solver would chase bfloat16's rounding.
        self._bf16 = gains and has_fast_bf16(self._device) and not self._adaptive
        shares = shares_of(model, sampling.style)
        style, scale = conditioning(model, shares), sampling.guidance if shares else 1.0
        self._levels = style.levels
        velocity = GuidedVelocity(model, style, scale, self._steps, self._bf16)
        self._velocity: Callable[..., Tensor] = Replayed(velocity) if tuned_gpu else velocity

    @torch.no_grad()
    def whole(self, rgb: Tensor, noise: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 to (B, 1, H, W) float32 in [0, 1]."""
        # An adaptive solver sizes its steps for the batch, making each image depend on the others.
        together = 1 if self._adaptive else len(noise)
        groups = zip(noise.split(together), self._encode(rgb).split(together), strict=True)
        latents = torch.cat([self._solve(self._velocity, *group) for group in groups])
        return self._to_unit_range(self._decode(latents))

    @torch.no_grad()
    def tiled(self, rgb: Tensor, noise: Tensor, batch_size: int) -> Tensor:
        """As `whole` for one large image. Windows of the trained size blend their velocities at
        every step, so they grow one picture. Averaging finished pictures would blur them."""
        model, factor = self._model, self._model.thermal.factor
        # `batch_size` is in windows of 256 px; smaller ones would leave the device idle.
        together = batch_size * max(256 // model.size, 1) ** 2
        windows = Windows(model.size // factor, window_step(model) // factor, together)

        def velocity(state: Tensor, time: Tensor, condition: Tensor) -> Tensor:
            return windows.blend(
                lambda x, c: self._velocity(x, time.expand(len(x)), c), state, condition
            )

        if model.rgb.vae is None and model.encoder is None:
            condition = self._encode(rgb)
        else:
            pixels = rgb.to(self._device).permute(0, 3, 1, 2)
            condition = windows.blend(
                lambda w: self._encode(w.permute(0, 2, 3, 1)), pixels, cell=factor
            )
        latents = self._solve(velocity, noise, condition)
        if model.thermal.vae is None:
            return self._to_unit_range(self._decode(latents))
        return self._to_unit_range(windows.blend(self._decode, latents, out_cell=factor))

    def _autocast(self) -> torch.autocast:
        """A recorded graph would outlive its cache of rounded weights."""
        return torch.autocast(self._device.type, torch.bfloat16, self._bf16, cache_enabled=False)

    def _through_vae(self, function: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
        with self._autocast(), Winograd() if self._tuned and batch.is_cpu else nullcontext():
            return function(batch)

    def _decode(self, latents: Tensor) -> Tensor:
        return self._through_vae(self._model.thermal.decode, latents)

    def _to_unit_range(self, thermal: Tensor) -> Tensor:
        return (self._levels.undo(thermal) / 2 + 0.5).clamp_(0, 1)

    def _encode(self, rgb: Tensor) -> Tensor:
        codec, encoder = self._model.rgb, self._model.encoder
        images = rgb_to_model_range(rgb.to(self._device))
        latents = codec.latents(self._through_vae(codec.moments, images))
        if encoder is None:
            return latents
        with self._autocast():
            return with_features(latents, encoder(images) * (self._sampling.style is not None))

    def _solve(self, velocity: Callable[..., Tensor], noise: Tensor, condition: Tensor) -> Tensor:
        start, how = noise.to(self._device, torch.float32), self._sampling
        with self._autocast():
            return integrate(
                lambda x, time: velocity(x, time, condition), start, how.solver, self._steps
            )
