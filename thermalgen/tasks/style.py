"""Teaching a trained model one more style: an embedding, and optionally low-rank adapters."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from dataset_curation.errors import UserError
from dataset_curation.shards.manifest import Manifest, check_style_name
from thermalgen.conditioning import conditioning
from thermalgen.data.inputs import thermal_to_model_range
from thermalgen.data.loader import Batch
from thermalgen.data.mix import Mix
from thermalgen.evaluation.metrics import check_size
from thermalgen.flow import flow_loss
from thermalgen.models.generator import Generator
from thermalgen.models.loading import load_generator
from thermalgen.models.storage import DESCRIPTION, staged
from thermalgen.models.styles import (
    STYLE_FILE,
    AddedStyle,
    Levels,
    StyleDescription,
    StyleRun,
    StyleSlot,
)
from thermalgen.tasks.flow_data import FlowData, FlowRecipe
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Location
from thermalgen.training.task import Examples, Validation


class StyleRecipe(FlowRecipe):
    """`style` picks one of the data's styles, and `name` renames it. `size` is the model's own
    unless it is set. A `lora_rank` of 0 trains the embedding alone."""

    init_from: Location
    style: Location | None = None
    name: Location | None = None
    lora_rank: NonNegativeInt = 16


class Styled(nn.Module):
    """A frozen transformer, which may carry adapters, with the one embedding that is trained."""

    def __init__(self, transformer: nn.Module, width: int) -> None:
        super().__init__()
        self.transformer = transformer
        self.embedding = nn.Parameter(torch.zeros(width))

    def forward(self, state: Tensor, time: Tensor, _style: Tensor, rgb: Tensor) -> Tensor:
        return self.transformer(state, time, self.embedding.expand(len(state), -1), rgb)


class StyleTask:
    critic: nn.Module | None = None

    def __init__(self, recipe: StyleRecipe, engine: Engine) -> None:
        self._base = base = load_generator(recipe.init_from).eval().requires_grad_(False)
        base.refuse_if_distilled()
        if base.encoder is not None:
            raise UserError("this model takes its style from each image, so none can be added")
        if "size" not in recipe.model_fields_set:
            recipe = recipe.model_copy(update={"size": base.size})
        check_size(recipe.size, base.stride)
        self._recipe, self._engine = recipe, engine
        data = Path(recipe.data).expanduser()
        style = _choose_style(Manifest.of(data), base, recipe)
        self._mix = Mix(data, {style: 1}, recipe.seed)
        slot = StyleSlot(resolution=self._mix.train[0].ground_resolution(recipe.size))
        self._description = StyleDescription(
            name=recipe.name or style, base=base.fingerprint, slot=slot
        )
        self._data = FlowData(self._mix, base.thermal, base.rgb, recipe, engine)
        self.inputs = self._data.inputs | {"init_from": base.fingerprint}

        transformer = copy.deepcopy(base.transformer)
        base.to(engine.device)
        if recipe.lora_rank:
            from peft import LoraConfig, inject_adapter_in_model

            layers = [
                name for name, each in transformer.named_modules() if isinstance(each, nn.Linear)
            ]
            rank = recipe.lora_rank
            config = LoraConfig(r=rank, lora_alpha=rank, target_modules=layers)
            inject_adapter_in_model(config, transformer)
        self._styled = Styled(transformer, transformer.shape.width).to(engine.device)
        self.model: nn.Module = self._styled
        self.blocks: Sequence[nn.Module] = list(transformer.blocks)

    def examples(self) -> Examples:
        self._data.levels = levels = self._engine.ranks.on_main(self._best_levels)
        self._description = self._description.model_copy(update={"levels": levels})
        closest = self._engine.ranks.on_main(self._closest)
        self._engine.ranks.say(
            f"The closest existing style is {closest or 'the unconditional one'}"
        )
        start = conditioning(self._base, {closest: 1} if closest else {})
        self._styled.embedding.data.copy_(start.embedding)
        # Guidance compares with the model's own unconditional style, so none is dropped here.
        return self._data.examples(style_dropout=0)

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        return self._data.losses(model, batch)

    def validate(self, model: nn.Module) -> Validation:
        base = self._base
        own = {name: slot for name, slot in base.styles.items() if name not in base.added}
        trial = Generator(base.transformer, base.thermal, base.rgb, own, base.size)
        trial.fingerprint = base.fingerprint
        return self._data.validate(trial, trial.add_style(self._added(model)))

    def export(self, model: nn.Module, folder: Path) -> None:
        local = Path(self._recipe.init_from).expanduser()
        with staged(folder) as scratch:
            self._added(model).save(scratch / STYLE_FILE)
            where = str(local.resolve()) if local.exists() else self._recipe.init_from
            StyleRun(model=where).write(scratch / DESCRIPTION)

    def _added(self, model: nn.Module) -> AddedStyle:
        assert isinstance(model, Styled)
        layers: dict[str, Any] = dict(model.transformer.named_modules())
        adapters = {
            name: (layer.lora_B["default"].weight, layer.lora_A["default"].weight)
            for name, layer in layers.items()
            if hasattr(layer, "lora_A")
        }
        return AddedStyle(self._description, model.embedding, adapters)

    @torch.no_grad()
    def _best_levels(self) -> Levels:
        """The part of the range through which the frozen VAE best carries the new images.

        One that has only seen dark images cannot return bright ones, but can a dimmed copy.
        """
        codec = self._base.thermal
        probe = self._mix.probe(self._recipe.size, count=4)["thermal"].to(self._engine.device)
        images = thermal_to_model_range(probe)

        def error(levels: Levels) -> float:
            decoded = codec.reconstruct(levels.apply(images))
            return (levels.undo(decoded) - images).square().mean().item()

        choices = [Levels(gain=g, offset=end * (1 - g)) for g in (0.5, 0.25) for end in (-1, 0, 1)]
        errors = [error(levels) for levels in choices]
        worthwhile = codec.vae is not None and min(errors) < 0.7 * error(Levels())
        return choices[errors.index(min(errors))] if worthwhile else Levels()

    @torch.no_grad()
    def _closest(self) -> str | None:
        """The model's own style under which it best predicts the new pairs' flow."""
        base, device = self._base, self._engine.device
        probe = self._mix.probe(self._recipe.size, count=16)
        moments = self._data.encode({name: images.to(device) for name, images in probe.items()})
        thermal, rgb = base.thermal.latents(moments["thermal"]), base.rgb.latents(moments["rgb"])
        noise = torch.randn(thermal.shape, generator=torch.Generator().manual_seed(0)).to(device)
        # Early times, when the state itself gives least away and the style matters most.
        time = torch.linspace(0, 0.3, len(thermal), device=device)

        def loss(name: str | None) -> float:
            style = conditioning(base, {name: 1} if name else {}).embedding.expand(len(time), -1)
            return flow_loss(
                lambda x, t: base.transformer(x, t, style, rgb), thermal, noise, time
            ).item()

        return min([*(name for name in base.styles if name not in base.added), None], key=loss)


def _choose_style(manifest: Manifest, base: Generator, recipe: StyleRecipe) -> str:
    if recipe.mix is not None:
        raise UserError("a style is trained on one of the data's styles: use style=, not mix=")
    trainable = [name for name, style in manifest.of_kind("pairs").items() if style.count("train")]
    new = [name for name in trainable if name not in base.styles] or trainable
    if recipe.style is None and len(new) != 1:
        raise UserError(f"choose one of the data's styles with style=: {', '.join(trainable)}")
    style = recipe.style or new[0]
    check_style_name(name := recipe.name or style)
    if name in base.styles:
        raise UserError(f"the model has a style '{name}' already: give the new one a name=")
    return style
