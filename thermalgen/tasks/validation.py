"""Validation during training, for any task that predicts an image from a pair."""

from collections.abc import Callable

from dataset_curation.shards.pairs import Pairs
from thermalgen.data.mix import Mix
from thermalgen.evaluation.scoring import Predictor, score
from thermalgen.evaluation.sheets import draw_sheet
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import PairRecipe
from thermalgen.training.task import Validation


def validate_styles(
    mix: Mix,
    recipe: PairRecipe,
    engine: Engine,
    predictor: Callable[[Pairs], Predictor],
    truth_of: Predictor = lambda views: views.thermal,
) -> Validation:
    """A style too small to have validation pairs is shown on training pairs, and not scored."""
    scores, rows = {}, []
    shown = max(8 // len(mix.train), 1)
    for train, val in zip(mix.train, mix.val, strict=True):
        most = recipe.validation.samples
        pairs = val.spread(most) if len(val) else train.spread(min(shown, most))
        if len(pairs):
            methods = {"generated": predictor(pairs)}
            scored = score(
                pairs, methods, recipe.size, engine.ranks, shown=shown, truth_of=truth_of
            )
            rows += scored.rows
            if len(val):
                scores[pairs.style] = scored.scores["generated"]
    return Validation(scores, draw_sheet(rows) if rows else None)
