"""Training the flow model: thermal latents from RGB and a style."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from dataset_curation.errors import UserError
from thermalgen.data.augment import random_view
from thermalgen.data.inputs import rgb_to_model_range, thermal_to_model_range
from thermalgen.data.loader import Batch
from thermalgen.data.mix import Draw, Mix
from thermalgen.evaluation.methods import model_methods
from thermalgen.flow import flow_loss, shift_time
from thermalgen.models.codec import Codec, CodecDescription
from thermalgen.models.generator import Generator, StyleSlot
from thermalgen.models.loading import load_generator
from thermalgen.models.sit import SiT, SiTShape
from thermalgen.models.storage import weights_hash
from thermalgen.models.vae import STABLE_DIFFUSION_VAE, load_vae, vae_blocks
from thermalgen.pipeline import Sampling, ThermalGenPipeline
from thermalgen.tasks.latents import LatentCache, LatentSettings
from thermalgen.tasks.validation import check_size, validate_styles
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Fraction, Location, Recipe
from thermalgen.training.task import Examples, Validation

PIXELS = "pixels"


class SitRecipe(Recipe):
    """`vae` and `rgb_vae` are models, or `pixels` for blocks of `pixel_block` pixels a side."""

    MAY_CHANGE: ClassVar[frozenset[str]] = Recipe.MAY_CHANGE | {"vae", "rgb_vae", "latents.dir"}

    model: SiTShape = SiTShape.model_validate({})
    vae: Location = STABLE_DIFFUSION_VAE
    rgb_vae: Location = STABLE_DIFFUSION_VAE
    pixel_block: PositiveInt = 4
    time_shift: PositiveFloat = 1.0
    style_dropout: Fraction = 0.1
    latents: LatentSettings = LatentSettings()


class SitTask:
    critic: nn.Module | None = None

    def __init__(self, recipe: SitRecipe, engine: Engine) -> None:
        self._recipe, self._engine = recipe, engine
        self._mix = Mix(Path(recipe.data).expanduser(), recipe.mix, recipe.seed)
        styles = list(self._mix.weights)
        self._styles = {name: StyleSlot(index=index) for index, name in enumerate(styles)}
        parent = load_generator(recipe.init_from) if recipe.init_from else None
        if parent is None:
            self._thermal, self._rgb, unmeasured = _codecs(recipe)
        else:
            self._thermal, self._rgb, unmeasured = parent.thermal, parent.rgb, False
        check_size(recipe.size, self._thermal.factor * recipe.model.patch)
        self.inputs = self._mix.fingerprints() | {
            "the thermal VAE": self._thermal.fingerprint(),
            "the RGB VAE": self._rgb.fingerprint(),
        }

        transformer = SiT(recipe.model, self._thermal.channels, self._rgb.channels, len(styles) + 1)
        if parent is not None:
            _inherit(transformer, styles, parent, recipe)
            self.inputs["init_from"] = weights_hash(parent.transformer)
        self.model: nn.Module = transformer.to(engine.device)
        self.blocks: Sequence[nn.Module] = list(transformer.blocks)
        for codec in (self._thermal, self._rgb):
            codec.eval().requires_grad_(False).to(engine.device, memory_format=engine.layout)  # type: ignore[call-overload]
        self._unmeasured = unmeasured

    def examples(self) -> Examples:
        recipe, engine, mix = self._recipe, self._engine, self._mix
        if self._unmeasured:
            self._thermal.description = engine.ranks.on_main(self._measure)
        for codec in (self._thermal, self._rgb):
            if codec.vae is not None:
                engine.tune(vae_blocks(codec.vae.encoder), trained=False)

        def crop(draw: Draw) -> Mapping[str, np.ndarray]:
            pairs = mix.train[draw.style]
            return random_view(pairs, draw.index, draw.epoch, recipe.size, recipe.augment)

        source: Callable[[Draw], Mapping[str, np.ndarray]] = crop
        readers = [pairs.reader for pairs in mix.train]
        if recipe.latents.cache:
            encoders = self.inputs["the thermal VAE"] + self.inputs["the RGB VAE"]
            cache = LatentCache(mix, recipe, recipe.latents, engine, self._encode, encoders)
            source, readers = cache.__getitem__, cache.readers
        side = recipe.size // self._thermal.factor
        # The flow's noise, and that of each posterior that has a variance.
        noises = {"noise": self._thermal}
        noises |= {
            f"{name}_noise": codec
            for name, codec in (("thermal", self._thermal), ("rgb", self._rgb))
            if codec.vae is not None
        }

        def example(position: int) -> dict[str, Any]:
            draw, random = mix.order[position], mix.order.random(position)
            dropped = random.random() < recipe.style_dropout
            return {
                **source(draw),
                "style": len(self._styles) if dropped else draw.style,
                "time": np.float32(shift_time(random.random(), recipe.time_shift)),
                **{
                    name: random.standard_normal((codec.channels, side, side), np.float32)
                    for name, codec in noises.items()
                },
            }

        return Examples(example, readers)

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        moments = batch if self._recipe.latents.cache else self._encode(batch)
        thermal = self._thermal.latents(moments["thermal"], batch.get("thermal_noise"))
        rgb = self._rgb.latents(moments["rgb"], batch.get("rgb_noise"))

        def velocity(state: Tensor, time: Tensor) -> Tensor:
            return model(state, time, batch["style"], rgb)

        return {"loss": flow_loss(velocity, thermal, batch["noise"], batch["time"])}

    def validate(self, model: nn.Module) -> Validation:
        pipe = ThermalGenPipeline(self._generator(model))
        # The encoders are compiled for the training batch, and each other size would cost as much.
        with torch.compiler.set_stance("force_eager") if self._engine.compile else nullcontext():
            return validate_styles(
                self._mix,
                self._recipe,
                self._engine,
                lambda pairs: model_methods(pipe, pairs, Sampling(pairs.style), seed=0)["model"],
            )

    def export(self, model: nn.Module, folder: Path) -> None:
        self._generator(model).save(folder)

    def _generator(self, transformer: nn.Module) -> Generator:
        assert isinstance(transformer, SiT)
        return Generator(transformer, self._thermal, self._rgb, self._styles, self._recipe.size)

    @torch.no_grad()
    def _encode(self, batch: Batch) -> Batch:
        layout = self._engine.layout
        thermal = thermal_to_model_range(batch["thermal"]).contiguous(memory_format=layout)
        rgb = rgb_to_model_range(batch["rgb"]).contiguous(memory_format=layout)
        return {"thermal": self._thermal.moments(thermal), "rgb": self._rgb.moments(rgb)}

    def _measure(self) -> CodecDescription:
        thermal = self._mix.probe(self._recipe.size)["thermal"].to(self._engine.device)
        return self._thermal.measure(thermal_to_model_range(thermal))


def _codecs(recipe: SitRecipe) -> tuple[Codec, Codec, bool]:
    """The thermal and RGB codecs, and whether the first has no scale measured on thermal images."""

    def load(name: str, channels: int, block: int) -> tuple[Codec, bool]:
        if name == PIXELS:
            return Codec(CodecDescription(pixel_block=block), channels), True
        vae, folded = load_vae(name, channels)
        return Codec.of_vae(vae), folded

    thermal, unmeasured = load(recipe.vae, 1, recipe.pixel_block)
    rgb, _ = load(recipe.rgb_vae, 3, thermal.factor)
    if rgb.factor != thermal.factor:
        raise UserError(
            f"vae={recipe.vae} shrinks images by {thermal.factor}, but rgb_vae={recipe.rgb_vae} "
            f"by {rgb.factor}: give a matching one, or rgb_vae={PIXELS}"
        )
    return thermal, rgb, unmeasured


def _inherit(transformer: SiT, styles: list[str], parent: Generator, recipe: SitRecipe) -> None:
    """Copy the parent's weights. A style that it lacks starts from its unconditional one."""
    for key in ("depth", "width", "heads", "patch", "conditioning", "rgb_stem"):
        ours, theirs = getattr(recipe.model, key), getattr(parent.transformer.shape, key)
        if ours != theirs:
            raise UserError(f"init_from has model.{key}={theirs}, but the recipe has {ours}")
    for key, codec, channels in (("vae", parent.thermal, 1), ("rgb_vae", parent.rgb, 3)):
        name = getattr(recipe, key)
        chosen = name not in (PIXELS, STABLE_DIFFUSION_VAE)
        if (
            chosen
            and Codec.of_vae(load_vae(name, channels)[0]).fingerprint() != codec.fingerprint()
        ):
            raise UserError(
                f"init_from was trained with another VAE than {key}={name}: drop {key}="
            )
    rows = [parent.slot(name if name in parent.styles else None).index for name in [*styles, None]]
    weights = parent.transformer.state_dict()
    transformer.load_state_dict(weights | {"styles.weight": weights["styles.weight"][rows]})
