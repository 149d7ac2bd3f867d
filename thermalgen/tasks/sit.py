"""Training the flow model: thermal latents from RGB and a style."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import PositiveInt
from torch import Tensor, nn

from dataset_curation.errors import UserError
from thermalgen.data.inputs import thermal_to_model_range
from thermalgen.data.loader import Batch
from thermalgen.data.mix import Mix
from thermalgen.evaluation.metrics import check_size
from thermalgen.models.codec import Codec, CodecDescription
from thermalgen.models.generator import Generator
from thermalgen.models.loading import load_generator
from thermalgen.models.sit import SiT, SiTShape
from thermalgen.models.style_encoder import StyleEncoder
from thermalgen.models.styles import StyleSlot
from thermalgen.models.vae import STABLE_DIFFUSION_VAE, load_vae
from thermalgen.tasks.flow_data import FlowData, FlowRecipe
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Fraction, Location
from thermalgen.training.task import Examples, Validation

PIXELS = "pixels"


class SitRecipe(FlowRecipe):
    """`vae` and `rgb_vae` are models, or `pixels` for blocks of `pixel_block` pixels a side."""

    MAY_CHANGE: ClassVar[frozenset[str]] = FlowRecipe.MAY_CHANGE | {"vae", "rgb_vae"}

    model: SiTShape = SiTShape.model_validate({})
    vae: Location = STABLE_DIFFUSION_VAE
    rgb_vae: Location = STABLE_DIFFUSION_VAE
    pixel_block: PositiveInt = 4
    style_dropout: Fraction = 0.1
    style_encoder: Location | None = None


class SitTask:
    critic: nn.Module | None = None

    def __init__(self, recipe: SitRecipe, engine: Engine) -> None:
        self._recipe, self._engine = recipe, engine
        self._mix = Mix(Path(recipe.data).expanduser(), recipe.mix, recipe.seed)
        encoder = StyleEncoder.pretrained(recipe.style_encoder) if recipe.style_encoder else None
        self._styles = {
            pairs.style: StyleSlot(
                index=0 if encoder else index, resolution=pairs.ground_resolution(recipe.size)
            )
            for index, pairs in enumerate(self._mix.train)
        }
        parent = load_generator(recipe.init_from) if recipe.init_from else None
        thermal, rgb, self._unmeasured = (
            (parent.thermal, parent.rgb, False) if parent else _codecs(recipe)
        )
        check_size(recipe.size, thermal.factor * recipe.model.patch)
        self._data = FlowData(self._mix, thermal, rgb, recipe, engine, encoder)
        self.inputs = dict(self._data.inputs)

        transformer = SiT(
            recipe.model,
            thermal.channels,
            rgb.channels,
            *((2, encoder.features) if encoder else (len(self._styles) + 1, 0)),
        )
        if parent is not None:
            _inherit(transformer, list(self._styles), parent, recipe)
            self.inputs["init_from"] = parent.fingerprint
        self.model: nn.Module = transformer.to(engine.device)
        stem = [transformer.rgb_stem] if recipe.model.rgb_stem else []
        self.blocks: Sequence[nn.Module] = [*transformer.blocks, *stem]

    def examples(self) -> Examples:
        if self._unmeasured:
            self._data.thermal.description = self._engine.ranks.on_main(self._measure)
        return self._data.examples(self._recipe.style_dropout)

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        return self._data.losses(model, batch)

    def validate(self, model: nn.Module) -> Validation:
        return self._data.validate(self._generator(model))

    def export(self, model: nn.Module, folder: Path) -> None:
        self._generator(model).save(folder)

    def _generator(self, transformer: nn.Module) -> Generator:
        assert isinstance(transformer, SiT)
        data = self._data
        return Generator(
            transformer, data.thermal, data.rgb, self._styles, self._recipe.size, data.encoder
        )

    def _measure(self) -> CodecDescription:
        thermal = self._mix.probe(self._recipe.size)["thermal"].to(self._engine.device)
        return self._data.thermal.measure(thermal_to_model_range(thermal))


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
    parent.refuse_if_distilled()
    if recipe.style_encoder or parent.encoder is not None:
        raise UserError("init_from cannot be combined with a style_encoder")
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
    own = {name: slot.index for name, slot in parent.styles.items() if slot.index is not None}
    rows = [own.get(name, -1) for name in styles] + [-1]
    weights = parent.transformer.state_dict()
    transformer.load_state_dict(weights | {"styles.weight": weights["styles.weight"][rows]})
