"""Training the thermalizer with the RGB2Thermal loss (Eq. 1 to 3)."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from dataset_curation.errors import UserError
from dataset_curation.schema import Schema
from tfake.data.photometry import Photometry, degrade, per_image, relight
from tfake.data.placement import Placement
from tfake.data.sets import terms_of
from tfake.data.thermalizing import ThermalizerData, ThermalizerViews
from tfake.evaluation.thermal import masked_mse, region_errors, thermal_rows
from tfake.losses import PATCH, patch_wasserstein, region_prior
from tfake.models.thermalizer import Thermalizer, ThermalizerDescription, UNetShape
from tfake.regions import reference_celsius, to_scale
from thermalgen.data.loader import Batch
from thermalgen.evaluation.sheets import draw_sheet
from thermalgen.models.storage import weights_hash
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Fraction, Location, Recipe
from thermalgen.training.task import Examples, Validation


class ThermalizerLoss(Schema):
    """The terms' weights. `patches` is in the paper's unit C = 1 / (scales * 64)."""

    paired: NonNegativeFloat = 1.0
    patches: NonNegativeFloat = 0.01
    regions: NonNegativeFloat = 1.0
    region_power: Fraction = 1.0
    scales: PositiveInt = 5
    patch_count: PositiveInt = 512
    unbiased: bool = False
    epsilon: PositiveFloat = 1e-6


class ThermalizerRecipe(Recipe):
    """`faces`, `pairs` and `real` name styles of the data. `docs/faces.md` has their defaults."""

    SCORES: ClassVar[dict[str, int]] = {"region_error": -1, "mse": -1}

    model: UNetShape = UNetShape()
    pretrained: bool = True
    faces: list[Location] | None = None
    pairs: list[Location] | None = None
    real: list[Location] | None = None
    real_shows: Literal["people", "faces"] = "people"
    loss: ThermalizerLoss = ThermalizerLoss()
    size: PositiveInt = 256
    working_size: PositiveInt = 512
    augment: Placement = Placement(rotation=30, shear=0, area=(0.5, 1))
    colours: Photometry = Photometry(shadow=0.5)
    recolour_faces: bool = False
    keep_background: Fraction = 0.25


class ThermalizerTask:
    critic: nn.Module | None = None

    def __init__(self, recipe: ThermalizerRecipe, engine: Engine) -> None:
        self._recipe, self._engine, loss = recipe, engine, recipe.loss
        if loss.patches and recipe.size >> loss.scales - 1 < PATCH:
            raise UserError(
                f"size={recipe.size} leaves no patch at scale {loss.scales}: lower loss.scales"
            )
        self._data = data = ThermalizerData(
            Path(recipe.data).expanduser(),
            faces=recipe.faces if loss.regions or loss.patches else [],
            pairs=recipe.pairs,
            real=recipe.real if loss.patches else [],
        )
        self._paired = bool(loss.paired and data.pairs)
        self._unpaired = bool(loss.regions or loss.patches)
        if not self._paired and not self._unpaired:
            raise UserError("nothing to learn from: give pairs=[STYLE], or weigh another loss term")
        if self._unpaired and not data.faces:
            raise UserError("no RGB faces with masks: add them with `tfake curate facesynthetics`")
        if loss.patches and not (data.real or data.pairs):
            raise UserError(
                "the patch term needs real thermal faces: add some with `tfake curate thermal`, "
                "or set loss.patches=0"
            )
        self.inputs = data.fingerprints()
        description = ThermalizerDescription(
            shape=recipe.model, working_size=recipe.working_size, terms=terms_of(data.faces)
        )
        network = Thermalizer(description, recipe.pretrained and not recipe.init_from)
        if recipe.init_from:
            network.start_from(recipe.init_from, "shape")
            self.inputs["init_from"] = weights_hash(network)
        self.model: nn.Module = network.to(engine.device, memory_format=engine.layout)  # type: ignore[call-overload]
        self.blocks: Sequence[nn.Module] = [network.unet.encoder, network.unet.decoder]
        reference = to_scale(reference_celsius(recipe.model.conditions))
        self._reference = torch.from_numpy(reference).to(engine.device)

    def examples(self) -> Examples:
        recipe, loss = self._recipe, self._recipe.loss
        self._engine.ranks.say("\n".join([str(self._data), *terms_of(self._data.faces)]))
        views = ThermalizerViews(self._data, recipe.augment, recipe.size, recipe.seed)

        # Each micro-batch compares all of them, so the loss is the same on any number of ranks.
        per_image_count = -(-loss.patch_count // self._engine.micro_batch_size)

        def example(position: int) -> dict[str, np.ndarray]:
            random, arrays, looks = views.random(position), dict[str, np.ndarray](), []
            if self._unpaired:
                arrays |= views.face(position, random, recipe.keep_background, recipe.real_shows)
                looks += [recipe.colours.draw(random, recipe.size)] * recipe.recolour_faces
            if self._paired:
                arrays |= views.pair(position, random)
                looks.append(recipe.colours.draw(random, recipe.size))
            if loss.patches:
                arrays |= views.real(position, random)
                samples = 3 if loss.unbiased else 2
                arrays["chances"] = random.random((loss.scales, samples, per_image_count))
            keys = looks[0] if looks else ()
            return arrays | {f"look_{k}": np.stack([look[k] for look in looks]) for k in keys}

        return Examples(example, self._data.readers())

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        weights, losses = self._recipe.loss, {}
        # One pass, so that batch normalization learns statistics that hold for both sources.
        made = model(torch.cat(self._inputs(batch))).chunk(self._unpaired + self._paired)
        with torch.autocast(self._engine.device.type, enabled=False):
            if self._paired:
                losses["paired"] = (made[-1] - batch["pair_thermal"][:, None]).square().mean()
            if weights.regions:
                masks, power = batch["mask"], weights.region_power
                losses["regions"] = region_prior(made[0], masks, self._reference, power)
            if weights.patches:
                losses["patches"] = self._patches(made[0], batch) / (weights.scales * PATCH**2)
        weighted = [getattr(weights, name) * loss for name, loss in losses.items()]
        return losses | {"loss": torch.stack(weighted).sum()}

    def validate(self, model: nn.Module) -> Validation:
        assert isinstance(model, Thermalizer)
        most, ranks = self._recipe.validation.samples, self._engine.ranks
        scores, rows = {}, []
        for each in self._data.faces:
            if len(faces := each.val.spread(most)):
                errors = region_errors(model, faces, ranks)
                scores[each.style] = {"region_error": float(np.nanmean(np.abs(errors)))}
            rows += thermal_rows(
                model, (each.val if len(each.val) else each.train).spread(min(most, 6))
            )
        for val in self._data.pair_val:
            if len(pairs := val.spread(most)):
                scores[pairs.style] = {"mse": masked_mse(model, pairs, ranks)}
            rows += thermal_rows(model, val.spread(min(most, 3)))
        return Validation(scores, draw_sheet(rows) if rows else None)

    def export(self, model: nn.Module, folder: Path) -> None:
        assert isinstance(model, Thermalizer)
        model.save_pretrained(folder)

    def _inputs(self, batch: Batch) -> list[Tensor]:
        """The faces and then the pairs' RGB. The last of them are those that have a look."""
        sources = [batch[k].permute(0, 3, 1, 2) / 255 for k in ("face", "pair_rgb") if k in batch]
        looks = {k.removeprefix("look_"): v for k, v in batch.items() if k.startswith("look_")}
        with torch.autocast(self._engine.device.type, enabled=False):
            for number in range(-looks["blur"].shape[1] if looks else 0, 0):
                look = {key: values[:, number] for key, values in looks.items()}
                lit = sources[number].amax(1, keepdim=True) > 0
                sources[number] = degrade(relight(sources[number], look) * lit, look)
        return sources

    def _patches(self, made: Tensor, batch: Batch) -> Tensor:
        inside, real = batch["inside"][:, None].float(), batch["real"][:, None]
        made, lit = made * inside, (real > 0).float()
        # An image without degrees says how skin varies, not how warm it is. So it is brought to
        # the generated level, and the degrees come from the other terms alone.
        level = made.detach().sum((0, 2, 3), keepdim=True) / inside.sum().clamp(min=1)
        own = real.sum((2, 3), keepdim=True) / lit.sum((2, 3), keepdim=True).clamp(min=1)
        shift = (level - own) * per_image(~batch["real_degrees"])
        real = F.threshold(real + shift, 1e-3, 1e-3) * lit
        return patch_wasserstein(made, inside, real, batch["chances"], self._recipe.loss.epsilon)
