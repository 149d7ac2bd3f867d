"""Running predictors over a set of pairs, each pair exactly once, on any number of ranks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dataset_curation.progress import progress_bar
from dataset_curation.shards.pairs import Pairs
from thermalgen.data.augment import whole_view
from thermalgen.evaluation.metrics import image_errors, summarize
from thermalgen.evaluation.sheets import Row
from thermalgen.ranks import Ranks


@dataclass(frozen=True)
class Views:
    """Whole images: `rgb` is (B, S, S, 3) uint8, and `thermal` is (B, 1, S, S) in [0, 1]."""

    indices: Sequence[int]
    rgb: Tensor
    thermal: Tensor

    @classmethod
    def of(cls, pairs: Pairs, indices: Sequence[int], size: int) -> "Views":
        batch = torch.utils.data.default_collate([whole_view(pairs, i, size) for i in indices])
        return cls(indices, batch["rgb"], batch["thermal"][:, None])


# Views in, (B, C, S, S) in [0, 1] out.
Predictor = Callable[[Views], Tensor]


@dataclass(frozen=True)
class Scored:
    """Scores by method and then by name, over `count` pairs, with a few rows for a sheet."""

    count: int
    scores: dict[str, dict[str, float]]
    rows: list[Row]


def score(
    pairs: Pairs,
    methods: Mapping[str, Predictor],
    size: int,
    ranks: Ranks,
    *,
    batch_size: int = 16,
    shown: int = 4,
    truth_of: Predictor = lambda views: views.thermal,
) -> Scored:
    """Every rank calls this and gets the result. Only two numbers are kept per image and method."""
    everything = range(len(pairs))
    batches = [everything[start : start + batch_size] for start in everything[::batch_size]]
    showing = {index * len(pairs) // shown for index in range(shown)}
    errors: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
    rows: list[tuple[int, Row]] = []
    bar = progress_bar(f"Scoring {pairs.style}", len(pairs), show=ranks.is_main)
    bar.leave = False

    def work(indices: range) -> None:
        views = Views.of(pairs, indices, size)
        truth = truth_of(views)
        predicted = {name: method(views).cpu() for name, method in methods.items()}
        for name, images in predicted.items():
            errors[name] += image_errors(images, truth)
        columns = {"RGB": views.rgb, "truth": truth} | predicted
        for place, index in enumerate(indices):
            if index in showing:
                cells = {name: images[place].clone() for name, images in columns.items()}
                rows.append((index, (f"{pairs.style}: {pairs.names[index]}", cells)))

    with bar:
        ranks.in_rounds(
            batches, work, lambda n: bar.update(min(n * batch_size, len(pairs) - bar.n))
        )
    by_rank = ranks.gather((errors, rows))
    joined = {name: [pair for each, _ in by_rank for pair in each[name]] for name in methods}
    ordered = sorted((row for _, each in by_rank for row in each), key=lambda row: row[0])
    return Scored(
        count=len(next(iter(joined.values()))),
        scores={name: summarize(each) for name, each in joined.items()},
        rows=[row for _, row in ordered],
    )
