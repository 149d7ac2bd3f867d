"""The examples and the loss of flow training, shared by whole models and new styles."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from dataset_curation.shards.pairs import Pairs
from thermalgen.data.augment import random_view
from thermalgen.data.inputs import rgb_to_model_range, thermal_to_model_range
from thermalgen.data.loader import Batch
from thermalgen.data.mix import Draw, Mix
from thermalgen.evaluation.methods import model_methods
from thermalgen.evaluation.scoring import Predictor
from thermalgen.flow import flow_loss, shift_time
from thermalgen.models.codec import Codec
from thermalgen.models.generator import Generator
from thermalgen.models.storage import weights_hash
from thermalgen.models.style_encoder import StyleEncoder, with_features
from thermalgen.models.styles import Levels
from thermalgen.models.vae import vae_blocks
from thermalgen.pipeline import Sampling, ThermalGenPipeline
from thermalgen.tasks.latents import LatentCache, LatentSettings
from thermalgen.tasks.validation import validate_styles
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import PairRecipe
from thermalgen.training.task import Examples, Validation
from thermalgen.winograd import Winograd


class FlowRecipe(PairRecipe):
    MAY_CHANGE: ClassVar[frozenset[str]] = PairRecipe.MAY_CHANGE | {"latents.dir"}

    time_shift: PositiveFloat = 1.0
    latents: LatentSettings = LatentSettings()


class FlowData:
    def __init__(
        self,
        mix: Mix,
        thermal: Codec,
        rgb: Codec,
        recipe: FlowRecipe,
        engine: Engine,
        encoder: StyleEncoder | None = None,
    ) -> None:
        self._mix, self._recipe, self._engine = mix, recipe, engine
        self.thermal, self.rgb, self.levels = thermal, rgb, Levels()
        self._encoders = {
            "the thermal VAE": thermal.fingerprint(),
            "the RGB VAE": rgb.fingerprint(),
        }
        self.encoder = encoder
        if encoder is not None:
            self._encoders["the style encoder"] = weights_hash(encoder)
            encoder.to(engine.device)
        self.inputs = mix.fingerprints() | self._encoders
        for codec in (thermal, rgb):
            codec.eval().requires_grad_(False)
            codec.to(engine.device, memory_format=engine.layout)  # type: ignore[call-overload]

    def examples(self, style_dropout: float) -> Examples:
        """`style` is the number of a pair's style in the mix, or one past the last if dropped.

        With a style encoder all pairs share style 0.
        """
        recipe, engine, mix = self._recipe, self._engine, self._mix
        side = recipe.size // self.thermal.factor
        # The flow's noise, and that of each posterior that has a variance.
        noises = {"noise": self.thermal.channels}
        for name, codec in (("thermal", self.thermal), ("rgb", self.rgb)):
            if codec.vae is not None:
                noises[f"{name}_noise"] = codec.channels
                engine.tune(vae_blocks(codec.vae.encoder), trained=False)

        def crop(draw: Draw) -> Mapping[str, np.ndarray]:
            pairs = mix.train[draw.style]
            return random_view(pairs, draw.index, draw.epoch, recipe.size, recipe.augment)

        source: Callable[[Draw], Mapping[str, np.ndarray]] = crop
        readers = [pairs.reader for pairs in mix.train]
        if recipe.latents.cache:
            encoders = "".join(self._encoders.values()) + repr(self.levels)
            cache = LatentCache(mix, recipe, recipe.latents, engine, self.encode, encoders)
            source, readers = cache.__getitem__, cache.readers

        dropped = len(mix.train) if self.encoder is None else 1

        def example(position: int) -> dict[str, Any]:
            draw, random = mix.order[position], mix.order.random(position)
            return {
                **source(draw),
                "style": dropped
                if random.random() < style_dropout
                else min(draw.style, dropped - 1),
                "time": np.float32(shift_time(random.random(), recipe.time_shift)),
                **{
                    name: random.standard_normal((channels, side, side), np.float32)
                    for name, channels in noises.items()
                },
            }

        return Examples(example, readers)

    @torch.no_grad()
    def encode(self, batch: Batch) -> Batch:
        layout = self._engine.layout
        thermal = self.levels.apply(thermal_to_model_range(batch["thermal"]))
        thermal = thermal.contiguous(memory_format=layout)
        rgb = rgb_to_model_range(batch["rgb"]).contiguous(memory_format=layout)
        eager_cpu = rgb.is_cpu and not self._engine.compile
        with Winograd() if eager_cpu and self._engine.fused else nullcontext():
            moments = {"thermal": self.thermal.moments(thermal), "rgb": self.rgb.moments(rgb)}
        return moments if self.encoder is None else moments | {"features": self.encoder(rgb)}

    def latents(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The thermal latents, and the RGB ones that condition them."""
        moments = batch if self._recipe.latents.cache else self.encode(batch)
        thermal = self.thermal.latents(moments["thermal"], batch.get("thermal_noise"))
        rgb = self.rgb.latents(moments["rgb"], batch.get("rgb_noise"))
        if self.encoder is not None:
            rgb = with_features(rgb, moments["features"].float() * (batch["style"] == 0)[:, None])
        return thermal, rgb

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        thermal, rgb = self.latents(batch)

        def velocity(state: Tensor, time: Tensor) -> Tensor:
            return model(state, time, batch["style"], rgb)

        return {"loss": flow_loss(velocity, thermal, batch["noise"], batch["time"])}

    def validate(self, generator: Generator, style: str | None = None) -> Validation:
        """Sample each style's validation pairs in that style if the model has it, or in `style`."""
        pipe = ThermalGenPipeline(generator)

        def predictor(pairs: Pairs) -> Predictor:
            own = pairs.style if pairs.style in generator.styles else None
            return model_methods(pipe, pairs, Sampling(style or own), 0)["model"]

        # The encoders are compiled for the training batch, and each other size would cost as much.
        with torch.compiler.set_stance("force_eager") if self._engine.compile else nullcontext():
            return validate_styles(self._mix, self._recipe, self._engine, predictor)
