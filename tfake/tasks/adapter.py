"""Training a label adapter on points alone (appendix B.3)."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt
from torch import Tensor, nn

from dataset_curation.errors import UserError
from dataset_curation.shards.faces import Faces
from tfake.data.placement import Placement
from tfake.data.sets import fingerprints, open_sets, terms_of
from tfake.evaluation.errors import face_at, nme_by_box
from tfake.evaluation.predictions import Predictions
from tfake.landmarker import Landmarker
from tfake.models.adapter import Adapter, AdapterDescription, adapter_inputs
from thermalgen.data.loader import Batch
from thermalgen.data.mix import Order
from thermalgen.models.storage import weights_hash
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Location, Recipe
from thermalgen.training.task import Examples, Validation

# A face's source points, and its true points by convention.
_Pair = tuple[np.ndarray, dict[int, np.ndarray]]
_PER_ROUND = 200


class AdapterRecipe(Recipe):
    """The source is one of: a `landmarker` to run, another tool's `predictions`, or the
    convention of `source` points that the data holds too. `targets` default to its others."""

    SCORES: ClassVar[dict[str, int]] = {"nme": -1}

    style: Location | None = None
    landmarker: Location | None = None
    predictions: Location | None = None
    source: PositiveInt | None = None
    targets: list[PositiveInt] | None = None
    width: PositiveInt = 256
    augment: Placement = Placement(aspect=(1, 1))


class AdapterTask:
    critic: nn.Module | None = None

    def __init__(self, recipe: AdapterRecipe, engine: Engine) -> None:
        self._recipe, self._engine = recipe, engine
        if sum(map(bool, (recipe.landmarker, recipe.predictions, recipe.source))) != 1:
            raise UserError("give one of landmarker=MODEL, predictions=FILE or source=POINTS")
        if recipe.augment.flip:
            raise UserError("an adapter is not trained on mirror images: set augment.flip=false")
        sets = open_sets(
            Path(recipe.data).expanduser(),
            recipe.style and [recipe.style],
            ["rgb_faces", "thermal_faces"],
            lambda meta: set(meta["points"]) - {recipe.source},
            "points to adapt to",
        )
        if len(sets) != 1:
            names = ", ".join(each.style for each in sets) or "none"
            raise UserError(f"name the faces with style=; those with points to adapt to: {names}")
        (self._set,) = sets
        self.inputs = fingerprints(sets)
        self._landmarker, self._predictions, source = None, None, recipe.source or 0
        if recipe.landmarker:
            self._landmarker = Landmarker.from_pretrained(recipe.landmarker, engine.device)
            source = self._landmarker.description.shape.points
            self.inputs["the landmarker"] = weights_hash(self._landmarker.network)
        elif recipe.predictions:
            self._predictions = Predictions(Path(recipe.predictions).expanduser())
            source = self._predictions.points
            self.inputs["the predictions"] = self._predictions.digest

        metas = self._set.train.metas
        present = sorted(
            {n for meta in metas for n in meta["points"]} - {recipe.source}, reverse=True
        )
        for missing in set(recipe.targets or ()) - set(present):
            raise UserError(f"style '{self._set.style}' has no faces with {missing} points")
        self._targets = list(dict.fromkeys(recipe.targets or present))
        network = Adapter(
            AdapterDescription(
                source=source,
                targets=self._targets,
                width=recipe.width,
                trained_on=[meta["digest"][0] for meta in metas],
                terms=terms_of(sets),
            )
        )
        if recipe.init_from:
            network.start_from(recipe.init_from, "source", "targets", "width")
            self.inputs["init_from"] = weights_hash(network)
        self.model: nn.Module = network.to(engine.device)
        self.blocks: Sequence[nn.Module] = []
        self._val: list[_Pair] = []

    def examples(self) -> Examples:
        recipe, train = self._recipe, self._pairs(self._set.train)
        if not train:
            cause = "" if recipe.source else ": no face was found where its labels are"
            raise UserError(
                f"no training image of '{self._set.style}' has points of both kinds{cause}"
            )
        self._engine.ranks.say(
            f"{len(train)} of {len(self._set.train)} images have both kinds of points"
        )
        self._val = self._pairs(self._set.val.spread(recipe.validation.samples))
        order = Order([len(train)], [1], recipe.seed)

        def example(position: int) -> dict[str, np.ndarray]:
            source, truths = train[order[position].index]
            linear = recipe.augment.distortion(order.random(position)).T
            inputs, centre, extent = adapter_inputs(source @ linear)
            truth = np.concatenate([truths.get(n, np.full((n, 2), np.nan)) for n in self._targets])
            return {
                "inputs": inputs,
                "truth": ((truth @ linear - centre) / extent).astype(np.float32),
            }

        return Examples(example, [])

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        """A face counts only in the conventions that it is labelled in."""
        known = batch["truth"].isfinite()
        errors = (model(batch["inputs"]) - batch["truth"].nan_to_num()).abs() * known
        return {"loss": (errors.sum((1, 2)) / known.sum((1, 2))).mean()}

    def validate(self, model: nn.Module) -> Validation:
        assert isinstance(model, Adapter)
        errors = [
            nme_by_box(model.adapt(source, count), truth)
            for source, truths in self._val
            for count, truth in truths.items()
        ]
        return Validation(
            {self._set.style: {"nme": float(np.mean(errors))}} if errors else {}, None
        )

    def export(self, model: nn.Module, folder: Path) -> None:
        assert isinstance(model, Adapter)
        model.save_pretrained(folder)

    def _pairs(self, faces: Faces) -> list[_Pair]:
        """In order, on every rank. They meet often, so that none waits long enough to time out."""
        ranks, pairs = self._engine.ranks, dict[int, _Pair | None]()
        for start in range(0, len(faces), _PER_ROUND):
            share = ranks.share(range(start, min(start + _PER_ROUND, len(faces))))
            for part in ranks.on_each(lambda: {n: self._pair(faces, n) for n in share}):  # noqa: B023
                pairs |= part
        return [pair for _, pair in sorted(pairs.items()) if pair]

    def _pair(self, faces: Faces, index: int) -> _Pair | None:
        labels = faces.points(index)
        truths = {count: labels[count] for count in self._targets if count in labels}
        if not truths:
            return None
        if self._recipe.source:
            return (labels[self._recipe.source], truths) if self._recipe.source in labels else None
        if self._landmarker:
            found = self._landmarker(faces[index].image)
        else:
            assert self._predictions
            found = self._predictions.of(faces.metas[index])
        face = face_at(found, next(iter(truths.values())))
        return None if face is None else (face.points, truths)
