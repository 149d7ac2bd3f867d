"""Between images in [-1, 1] and the latents that the transformer works on."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from dataset_curation.schema import Schema
from thermalgen.models.storage import weights_hash
from thermalgen.models.vae import load_vae, save_vae

if TYPE_CHECKING:
    from diffusers import AutoencoderKL


class CodecDescription(Schema):
    """A latent is `(posterior - shift) * scale`. With `pixel_block` there is no VAE."""

    scale: PositiveFloat = 1.0
    shift: float = 0.0
    pixel_block: PositiveInt | None = None


class Codec(nn.Module):
    """A frozen KL-VAE, or with none, square blocks of pixels stacked as channels."""

    def __init__(
        self, description: CodecDescription, image_channels: int, vae: "AutoencoderKL | None" = None
    ) -> None:
        super().__init__()
        self.description = description
        self.vae = vae
        if vae is None:
            assert description.pixel_block is not None
            self.factor = description.pixel_block
            self.channels = image_channels * self.factor**2
        else:
            self.factor = 2 ** (len(vae.config.block_out_channels) - 1)
            self.channels = vae.config.latent_channels

    @classmethod
    def of_vae(cls, vae: "AutoencoderKL") -> Self:
        """With the latent scale that is stored in the VAE's config."""
        config = vae.config
        description = CodecDescription(scale=config.scaling_factor, shift=config.shift_factor or 0)
        return cls(description, config.in_channels, vae)

    @classmethod
    def load(cls, description: CodecDescription, image_channels: int, folder: Path) -> Self:
        vae = None if description.pixel_block else load_vae(folder, image_channels)[0]
        return cls(description, image_channels, vae)

    def save(self, folder: Path) -> None:
        if self.vae is not None:
            described = self.description
            save_vae(self.vae, folder, scaling_factor=described.scale, shift_factor=described.shift)

    def moments(self, images: Tensor) -> Tensor:
        """The posterior's mean channels, followed for a VAE by its log-variance channels."""
        if self.vae is None:
            return F.pixel_unshuffle(images, self.factor)
        return self.vae.encode(images).latent_dist.parameters

    def latents(self, moments: Tensor, noise: Tensor | None = None) -> Tensor:
        """Scaled float32 latents: a posterior sample given unit `noise`, else the mean."""
        latents = moments[:, : self.channels].float()
        if noise is not None and self.vae is not None:
            log_variance = moments[:, self.channels :].float().clamp(-30, 20)
            latents = latents + (0.5 * log_variance).exp() * noise
        return (latents - self.description.shift) * self.description.scale

    def decode(self, latents: Tensor) -> Tensor:
        latents = latents / self.description.scale + self.description.shift
        if self.vae is None:
            return F.pixel_shuffle(latents, self.factor)
        if not torch.is_autocast_enabled(latents.device.type):
            return self.vae.decode(latents).sample
        # Pixels in bfloat16 would have too few levels for a 16-bit image.
        with self.vae.decoder.conv_out.register_forward_hook(_again_in_float32):
            return self.vae.decode(latents.contiguous(memory_format=torch.channels_last)).sample

    def reconstruct(self, images: Tensor) -> Tensor:
        """`images` encoded to their posterior's mean and decoded again."""
        return self.decode(self.latents(self.moments(images)))

    @torch.no_grad()
    def measure(self, images: Tensor) -> CodecDescription:
        """The scale and shift that give the latents of `images` zero mean and unit variance."""
        moments = torch.cat([self.moments(group) for group in images.split(8)]).double()
        mean, log_variance = moments[:, : self.channels], moments[:, self.channels :]
        variance = mean.var() + (0 if self.vae is None else log_variance.exp().mean())
        scale = variance.clamp(min=1e-6).rsqrt()
        return self.description.model_copy(
            update={"scale": scale.item(), "shift": mean.mean().item()}
        )

    def fingerprint(self) -> str:
        """Changes whenever `moments` would."""
        return hashlib.sha256(f"{self.factor} {weights_hash(self)}".encode()).hexdigest()


def _again_in_float32(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    with torch.autocast(output.device.type, enabled=False):
        return layer.forward(inputs[0].float())
