"""Distances between two sets of features, by torch-fidelity, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

MIN_IMAGES = 30
_KEPT, _KERNEL_SUBSET = 4000, 1000


@dataclass
class Features:
    """Running sums over all `total` images, and the features of up to 4,000 evenly spaced ones."""

    total: int
    sums: Tensor | float = 0.0
    products: Tensor | float = 0.0
    kept: dict[int, np.ndarray] = field(default_factory=dict)

    def add(self, indices: Sequence[int], features: Tensor) -> None:
        exact = features.double().cpu()
        self.sums, self.products = self.sums + exact.sum(0), self.products + exact.T @ exact
        every = -(-self.total // _KEPT)
        rows = zip(indices, exact.float().numpy(), strict=True)
        self.kept |= {index: row.copy() for index, row in rows if index % every == 0}

    def join(self, other: Self) -> Self:
        self.sums, self.products = self.sums + other.sums, self.products + other.products
        self.kept |= other.kept
        return self

    def sample(self) -> np.ndarray:
        return np.stack([self.kept[index] for index in sorted(self.kept)])

    def statistics(self) -> dict[str, np.ndarray]:
        mean = np.asarray(self.sums) / self.total
        scatter = np.asarray(self.products) - self.total * np.outer(mean, mean)
        return {"mu": mean, "sigma": scatter / (self.total - 1)}


def frechet_distance(first: Features, second: Features) -> float:
    from torch_fidelity.metric_fid import KEY_METRIC_FID, fid_statistics_to_metric

    return fid_statistics_to_metric(first.statistics(), second.statistics(), False)[KEY_METRIC_FID]


def kernel_distance(first: Features, second: Features) -> float:
    """The unbiased squared MMD under a cubic kernel, averaged over subsets of up to 1,000."""
    from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric

    samples = [torch.from_numpy(each.sample()) for each in (first, second)]
    size = min(*map(len, samples), _KERNEL_SUBSET)
    subsets = 100 if max(map(len, samples)) > size else 1
    scores = kid_features_to_metric(
        *samples, kid_subsets=subsets, kid_subset_size=size, verbose=False
    )
    return scores[KEY_METRIC_KID_MEAN]
