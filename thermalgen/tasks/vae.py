"""Training a KL-VAE (appendix E): L1 + LPIPS + KL, and an optional adversarial stage."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from dataset_curation.errors import UserError
from dataset_curation.schema import Schema
from thermalgen.data.augment import random_view
from thermalgen.data.inputs import rgb_to_model_range, thermal_to_model_range
from thermalgen.data.loader import Batch
from thermalgen.data.mix import Mix
from thermalgen.evaluation.metrics import check_size
from thermalgen.evaluation.scoring import Views
from thermalgen.models import discriminator
from thermalgen.models.codec import Codec
from thermalgen.models.perceptual import VGG16, load_lpips
from thermalgen.models.storage import staged, weights_hash
from thermalgen.models.vae import VaeShape, build_vae, load_vae, vae_blocks
from thermalgen.tasks.validation import validate_styles
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Location, PairRecipe
from thermalgen.training.task import Examples, Validation


class VaeLoss(Schema):
    """Weights beside L1's 1. A `gan` weight above 0 trains only the decoder's last layers."""

    lpips: NonNegativeFloat = 1.0
    kl: NonNegativeFloat = 1e-6
    gan: NonNegativeFloat = 0.0


class VaeRecipe(PairRecipe):
    """The VAE is `init_from`'s, or else a new one of shape `model`."""

    modality: Literal["thermal", "rgb"] = "thermal"
    model: VaeShape | None = None
    loss: VaeLoss = VaeLoss()
    lpips_backbone: Location = VGG16
    critic_width: PositiveInt = 64


class Autoencoding(nn.Module):
    """Encoding and decoding as one forward pass, which is what a distributed backend wraps."""

    def __init__(self, vae: Any) -> None:
        super().__init__()
        self.vae = vae

    def forward(self, images: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The reconstruction, the KL summed over each latent, and the last layer's input."""
        posterior = self.vae.encode(images).latent_dist
        mean, log_variance = posterior.mean.float(), posterior.logvar.float()
        kl = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum((1, 2, 3)).mean()
        features: list[Tensor] = []
        last = self.vae.decoder.conv_out
        with last.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0].detach())):
            decoded = self.vae.decode(mean + (0.5 * log_variance).exp() * noise).sample
        return decoded.float(), kl, features[0]


class VaeTask:
    def __init__(self, recipe: VaeRecipe, engine: Engine) -> None:
        self._recipe, self._engine = recipe, engine
        self._mix = Mix(Path(recipe.data).expanduser(), recipe.mix, recipe.seed)
        self.inputs = self._mix.fingerprints()
        channels = 1 if recipe.modality == "thermal" else 3
        vae = _starting_vae(recipe, channels)
        if recipe.init_from:
            self.inputs["init_from"] = weights_hash(vae)
        codec = Codec.of_vae(vae)
        check_size(recipe.size, codec.factor)
        self._latent_shape = codec.channels, *[recipe.size // codec.factor] * 2

        self.model: nn.Module = Autoencoding(vae).to(engine.device)
        self.blocks: Sequence[nn.Module] = vae_blocks(vae)
        self.critic: nn.Module | None = None
        if recipe.loss.gan:
            if recipe.size < discriminator.MIN_SIZE:
                raise UserError(f"the GAN stage needs a size of {discriminator.MIN_SIZE} or more")
            critic = discriminator.patch_discriminator(channels, recipe.critic_width)
            self.critic = critic.to(engine.device)
            vae.requires_grad_(False)
            for layer in (
                vae.decoder.up_blocks[-1],
                vae.decoder.conv_norm_out,
                vae.decoder.conv_out,
            ):
                layer.requires_grad_(True)
        self._lpips = None
        if recipe.loss.lpips:
            if recipe.size < 16:
                raise UserError("LPIPS needs a size of 16 or more: raise it, or set loss.lpips=0")
            self._lpips = load_lpips(recipe.lpips_backbone).to(engine.device)

    def examples(self) -> Examples:
        recipe, mix = self._recipe, self._mix

        def example(position: int) -> dict[str, np.ndarray]:
            draw = mix.order[position]
            pairs = mix.train[draw.style]
            view = random_view(pairs, draw.index, draw.epoch, recipe.size, recipe.augment)
            noise = mix.order.random(position).standard_normal(self._latent_shape, np.float32)
            return {recipe.modality: view[recipe.modality], "noise": noise}

        return Examples(example, [pairs.reader for pairs in mix.train])

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        images, weights = self._images(batch), self._recipe.loss
        decoded, kl, features = model(images, batch["noise"])
        if self.critic is None:
            losses = self._reconstruction(decoded, images)
            return losses | {"loss": losses["loss"] + weights.kl * kl, "kl": kl}

        # Both terms are differentiated at the image, outside the network. That gives the adaptive
        # weight without a second pass through layers whose gradients a backend has hooked.
        # The copy is no leaf, which the operation counter's hooks could not handle.
        fake = decoded.detach().requires_grad_().clone()
        losses = self._reconstruction(fake, images)
        judged = self.critic(fake).float()
        adversarial = -judged.mean()
        (toward_truth,) = torch.autograd.grad(losses["loss"], fake)
        (toward_real,) = torch.autograd.grad(adversarial, fake)
        ratio = _last_layer_norm(features, toward_truth) / (
            _last_layer_norm(features, toward_real) + 1e-4
        )
        weight = weights.gan * ratio.clamp(0, 1e4)
        carrier = (decoded * (toward_truth + weight * toward_real)).sum()
        value = losses["loss"] + weights.kl * kl + weight * adversarial
        real, generated = self.critic(images).float(), self.critic(fake.detach()).float()
        return losses | {
            "loss": value.detach() + (carrier - carrier.detach()),
            "kl": kl,
            "adversarial": adversarial,
            "gan_weight": weight,
            "critic_loss": (F.relu(1 - real).mean() + F.relu(1 + generated).mean()) / 2,
        }

    def validate(self, model: nn.Module) -> Validation:
        codec = _codec(model)

        def images(views: Views) -> Tensor:
            return self._images({"rgb": views.rgb, "thermal": views.thermal[:, 0]})

        @torch.no_grad()
        def reconstruct(views: Views) -> Tensor:
            return codec.reconstruct(images(views).to(self._engine.device)) / 2 + 0.5

        return validate_styles(
            self._mix,
            self._recipe,
            self._engine,
            lambda _: reconstruct,
            truth_of=lambda views: images(views) / 2 + 0.5,
        )

    def export(self, model: nn.Module, folder: Path) -> None:
        codec = _codec(model)
        probe = self._images(self._mix.probe(self._recipe.size))
        codec.description = codec.measure(probe.to(self._engine.device))
        with staged(folder) as scratch:
            codec.save(scratch)

    def _images(self, batch: Batch) -> Tensor:
        if self._recipe.modality == "rgb":
            images = rgb_to_model_range(batch["rgb"])
        else:
            images = thermal_to_model_range(batch["thermal"])
        # Copied, because one channel counts as contiguous in either order, and would stay as it is.
        return torch.empty_like(images, memory_format=self._engine.layout).copy_(images)

    def _reconstruction(self, decoded: Tensor, images: Tensor) -> dict[str, Tensor]:
        l1 = F.l1_loss(decoded, images)
        if self._lpips is None:
            return {"loss": l1, "l1": l1}
        lpips = self._lpips(decoded, images).float().mean()
        return {"loss": l1 + self._recipe.loss.lpips * lpips, "l1": l1, "lpips": lpips}


def _starting_vae(recipe: VaeRecipe, channels: int) -> Any:
    wanted = (recipe.model or VaeShape()).config(channels)
    if recipe.init_from is None:
        return build_vae(wanted)
    vae, _ = load_vae(recipe.init_from, channels)
    for key, value in wanted.items() if recipe.model else ():
        found = vae.config[key]
        if (list(found) if isinstance(found, tuple) else found) != value:
            raise UserError(
                f"init_from={recipe.init_from} has {key} {found}, but the recipe's model has "
                f"{value}: set model=null to keep its shape, or init_from=null to start afresh"
            )
    return vae


def _codec(model: nn.Module) -> Codec:
    assert isinstance(model, Autoencoding)
    return Codec.of_vae(model.vae)


def _last_layer_norm(features: Tensor, image_gradient: Tensor) -> Tensor:
    """The norm of the gradient that `image_gradient` gives the decoder's last 3 x 3 weights."""
    shape = image_gradient.shape[1], features.shape[1], 3, 3
    with torch.autocast(features.device.type, enabled=False):
        return conv2d_weight(features.float(), shape, image_gradient, padding=1).norm()
