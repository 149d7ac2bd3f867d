"""Training a landmarker on RGB and thermal faces, with textures as faces that are not there."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from dataset_curation.errors import UserError
from dataset_curation.shards.faces import Faces
from dataset_curation.shards.manifest import Manifest
from tfake.data.sets import FaceSet, fingerprints, open_sets, terms_of
from tfake.data.windows import WindowAugmentation, Windows, render
from tfake.losses import centre_loss, gaussian_nll, voting_loss
from tfake.models.landmarks import (
    LandmarkerDescription,
    LandmarkNetwork,
    LandmarkShape,
    cell_centres,
)
from tfake.tasks.calibration import calibrate
from thermalgen.data.loader import Batch
from thermalgen.models.storage import weights_hash
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Fraction, Location, Recipe
from thermalgen.training.task import Examples, Validation

Share = Annotated[float, Field(ge=0, lt=0.5)]


class LandmarkerRecipe(Recipe):
    """Without a `mix`, the thermal styles share `thermal` of the faces, and the RGB ones the rest.

    `negatives` and `distractors` are the shares of all windows that show a texture, or a simulated
    warm object, and no face.
    """

    SCORES: ClassVar[dict[str, int]] = {"nme": -1}

    model: LandmarkShape = LandmarkShape()
    pretrained: bool = True
    size: Annotated[int, Field(ge=32, le=2048, multiple_of=16)] = 224
    margin: PositiveFloat = 2.5
    mix: dict[str, NonNegativeFloat] | None = None
    thermal: Fraction = 0.4
    textures: list[Location] | None = None
    negatives: Share = 0.1
    distractors: Share = 0.0
    augment: WindowAugmentation = WindowAugmentation()


class LandmarkerTask:
    critic: nn.Module | None = None

    def __init__(self, recipe: LandmarkerRecipe, engine: Engine) -> None:
        self._recipe, self._engine = recipe, engine
        if not recipe.validation.samples:
            raise UserError("validation sets a landmarker's threshold, so it needs some samples")
        folder = Path(recipe.data).expanduser()
        self._faces, shares = _mixed(folder, recipe)
        self._textures = open_sets(folder, recipe.textures, ["textures"])
        # A camera that is only validated on helps to set the threshold.
        spare = Manifest.of(folder).of_kind("rgb_faces", "thermal_faces").items()
        self._val_only = [
            Faces(folder, name, "val").where(lambda meta: recipe.model.points in meta["points"])
            for name, style in spare
            if not style.count("train")
        ]
        if recipe.negatives and not self._textures:
            raise UserError(
                "no textures to learn what is no face from: add some with `tfake curate textures`, "
                "or set negatives=0"
            )
        self._weights = [
            *(share * (1 - recipe.negatives - recipe.distractors) for share in shares),
            *(recipe.negatives / len(self._textures) for _ in self._textures),
            recipe.distractors,
        ]
        names = [each.style for each in self._faces + self._textures] + ["simulated objects"]
        self._mix = ", ".join(
            f"{n} {w:.3f}" for n, w in zip(names, self._weights, strict=True) if w
        )
        self.inputs = {"the mix of styles": self._mix} | fingerprints(self._faces + self._textures)

        self._described = LandmarkerDescription(
            shape=recipe.model, size=recipe.size, margin=recipe.margin, terms=terms_of(self._faces)
        )
        network = LandmarkNetwork(self._described, recipe.pretrained and not recipe.init_from)
        if recipe.init_from:
            network.start_from(recipe.init_from, "shape")
            self.inputs["init_from"] = weights_hash(network)
        self.model: nn.Module = network.to(engine.device, memory_format=engine.layout)  # type: ignore[call-overload]
        self.blocks: Sequence[nn.Module] = [network.backbone]

    def examples(self) -> Examples:
        recipe, sets = self._recipe, self._faces + self._textures
        self._engine.ranks.say("\n".join([f"Windows: {self._mix}", *terms_of(self._faces)]))
        windows = Windows(
            self._faces, self._textures, self._weights, recipe.augment, self._described, recipe.seed
        )
        return Examples(windows, [each.train.reader for each in sets])

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        float32 = torch.autocast(self._engine.device.type, enabled=False)
        with float32:
            images = render(batch)
        made, truth = model(images), batch["points"]
        with float32:
            losses = {"nll": gaussian_nll(made["points"], made["variances"], truth).mean()}
            if "votes" in made:
                side = made["centres"].shape[3]
                cells = cell_centres(side, truth.device) * side
                votes = voting_loss(made["votes"], cells, truth.clamp(0, 1) * side)
                losses["votes"] = (votes * batch["is_face"][:, None]).mean()
                losses["centres"] = centre_loss(
                    made["centres"].flatten(2), cells, batch["faces"] * side
                )
        return losses | {"loss": torch.stack(list(losses.values())).sum()}

    def validate(self, model: nn.Module) -> Validation:
        assert isinstance(model, LandmarkNetwork)
        # A model needs a threshold, so a set too small to spare any samples lends its own.
        faces, textures = (
            [each.val for each in sets if len(each.val)] or [each.train for each in sets]
            for sets in (self._faces, self._textures)
        )
        faces += filter(len, self._val_only)
        return calibrate(
            model, faces, textures, self._recipe.validation.samples, self._engine.ranks
        )

    def export(self, model: nn.Module, folder: Path) -> None:
        assert isinstance(model, LandmarkNetwork)
        model.save_pretrained(folder)


def _mixed(folder: Path, recipe: LandmarkerRecipe) -> tuple[list[FaceSet], list[float]]:
    """The sets of faces to learn from, and shares of them that add up to 1."""
    count, mix = recipe.model.points, recipe.mix
    sets = open_sets(
        folder,
        None if mix is None else [name for name in mix if mix[name]],
        ["rgb_faces", "thermal_faces"],
        lambda meta: count in meta["points"],
        f"faces with {count} points",
    )
    kinds = [each.kind for each in sets]
    of_kind = {"thermal_faces": recipe.thermal, "rgb_faces": 1 - recipe.thermal}
    weights = [mix[s.style] if mix else of_kind[s.kind] / kinds.count(s.kind) for s in sets]
    if not any(weights):
        raise UserError(
            f"nothing to train on: no style in {folder} has weight, and faces with {count} points "
            "in its train split"
        )
    used = [each for each, weight in zip(sets, weights, strict=True) if weight]
    return used, [weight / sum(weights) for weight in weights if weight]
