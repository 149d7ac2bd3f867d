"""Running predictors over a set of pairs, each pair exactly once, on any number of ranks."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from dataset_curation.progress import progress_bar
from dataset_curation.shards.pairs import Pairs
from thermalgen.data.augment import whole_view
from thermalgen.evaluation.backbones import Backbones
from thermalgen.evaluation.distribution import Features
from thermalgen.evaluation.metrics import image_scores, summarize
from thermalgen.evaluation.sheets import Row
from thermalgen.ranks import Ranks

TRUTH = "truth"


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
    """`values` has each image's scores by method and metric, `features` is by backbone and
    method, and `rows` are a few for a sheet."""

    count: int
    values: dict[str, dict[str, np.ndarray]]
    features: dict[tuple[str, str], Features]
    rows: list[Row]

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        return {method: summarize(values) for method, values in self.values.items()}


@torch.no_grad()
def score(
    pairs: Pairs,
    methods: Mapping[str, Predictor],
    size: int,
    ranks: Ranks,
    *,
    backbones: Backbones | None = None,
    batch_size: int = 16,
    shown: int = 4,
    truth_of: Predictor = lambda views: views.thermal,
) -> Scored:
    """Every rank calls this and gets the result. Images are not kept, only their scores."""
    networks, everything = backbones or Backbones(), range(len(pairs))
    batches = [everything[start : start + batch_size] for start in everything[::batch_size]]
    showing = {index * len(pairs) // shown for index in range(shown)}
    values: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(len(pairs)))
    keys = [(backbone, name) for backbone in networks.extractors for name in (TRUTH, *methods)]
    features = {key: Features(len(pairs)) for key in keys}
    rows: dict[int, Row] = {}

    def work(indices: range) -> None:
        views = Views.of(pairs, indices, size)
        truth = truth_of(views)
        made = {name: method(views).float().cpu().clamp(0, 1) for name, method in methods.items()}
        for name, images in made.items():
            distances = {metric: each(images, truth) for metric, each in networks.distances.items()}
            for metric, found in (image_scores(images, truth) | distances).items():
                values[name, metric][indices] = found.cpu().numpy()
        columns = {"RGB": views.rgb, TRUTH: truth} | made
        for (backbone, name), each in features.items():
            each.add(indices, networks.extractors[backbone](columns[name]))
        for place, index in enumerate(indices):
            if index in showing:
                cells = {name: images[place].clone() for name, images in columns.items()}
                rows[index] = f"{pairs.style}: {pairs.names[index]}", cells

    with progress_bar(f"Scoring {pairs.style}", len(pairs), show=ranks.is_main) as bar:
        bar.leave = False
        ranks.in_rounds(
            batches, work, lambda n: bar.update(min(n * batch_size, len(pairs) - bar.n))
        )
    joined: dict[str, dict[str, np.ndarray]] = {name: {} for name in methods}
    for own_values, own_rows in ranks.gather((dict(values), dict(rows))):
        rows |= own_rows
        for (name, metric), each in own_values.items():
            joined[name][metric] = joined[name].get(metric, 0) + each
    features = {key: reduce(Features.join, ranks.gather(each)) for key, each in features.items()}
    return Scored(len(pairs), joined, features, [rows[index] for index in sorted(rows)])
