"""Changes of colour, light, focus and noise: drawn for each sample, and applied to a batch."""

import math

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from dataset_curation.schema import Schema
from thermalgen.data.loader import Batch
from thermalgen.training.recipe import Fraction

_LUMA = np.array([0.299, 0.587, 0.114])
# The widest blur's standard deviation as a share of the view: 5 px of the paper's 224.
_BLUR = 5 / 224


class Photometry(Schema):
    """`colour` is the strength of changes to brightness, contrast, saturation and tint, and
    `gamma` the largest logarithm of an exponent. The others are probabilities."""

    colour: Fraction = 0.3
    gamma: NonNegativeFloat = 0.2
    gray: Fraction = 0.0
    shadow: Fraction = 0.0
    blur: Fraction = 0.5
    noise: Fraction = 0.0

    def draw(
        self, random: np.random.Generator, size: int, thermal: bool = False
    ) -> dict[str, np.ndarray]:
        """A thermal image stays gray and has no shadows, and its level shifts only a little."""
        strength = self.colour * (0.3 if thermal else 1)
        gain, contrast, saturation = 1 + strength * random.uniform(-1, 1, 3)
        tint = 1 + strength / 3 * random.uniform(-1, 1, 3)
        if thermal or random.random() < self.gray:
            saturation, tint = 0.0, np.ones(3)
        mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
        tone = np.c_[gain * contrast * tint[:, None] * mixing, [gain * (1 - contrast) / 2] * 3]
        angles = random.uniform(0, 2 * math.pi, 2)
        shaded = not thermal and random.random() < self.shadow
        blur = _BLUR * size * random.random() ** 2 * (random.random() < self.blur)
        grain = np.zeros((size, size), np.float32)
        if random.random() < self.noise:
            grain = random.standard_normal((size, size), np.float32) * random.uniform(0, 0.04)
        drawn = {
            "tone": tone,
            "gamma": math.exp(self.gamma * random.uniform(-1, 1)),
            "shadow_edges": np.c_[np.cos(angles), np.sin(angles), random.uniform(-0.3, 0.7, 2)],
            "shadow": random.uniform(0.2, 0.7) * shaded,
            "blur": max(blur, 0.05),
        }
        return {k: np.asarray(v, np.float32) for k, v in drawn.items()} | {
            "grain": grain.astype(np.float16)
        }


def relight(images: Tensor, drawn: Batch) -> Tensor:
    """Tone, and a shadow in the wedge between two soft edges, on (B, 3, S, S) in [0, 1]."""
    tone, size = drawn["tone"], images.shape[3]
    toned = torch.baddbmm(tone[..., 3:], tone[..., :3], images.flatten(2)).clamp(1e-6, 1)
    line = torch.linspace(-1, 1, size, device=images.device)
    across, down, shift = drawn["shadow_edges"][..., None, None].unbind(2)
    wedge = (12 * (across * line + down * line[:, None] + shift)).sigmoid().prod(1, keepdim=True)
    shade = 1 - per_image(drawn["shadow"]) * wedge
    return toned.view(images.shape) ** per_image(drawn["gamma"]) * shade


def degrade(images: Tensor, drawn: Batch) -> Tensor:
    """Blur, and then sensor noise."""
    from kornia.filters import gaussian_blur2d

    width = 2 * math.ceil(2 * _BLUR * images.shape[3]) + 1
    blurred = gaussian_blur2d(images, width, drawn["blur"][:, None].expand(-1, 2))
    return (blurred + drawn["grain"][:, None]).clamp(0, 1)


def per_image(values: Tensor) -> Tensor:
    return values[:, None, None, None]
