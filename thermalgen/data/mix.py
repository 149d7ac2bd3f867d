"""Which pair fills each position of a run, as a pure function of the seed and the position.

A position counts samples from the start of the run: `step * batch_size + slot`. So a run is the
same on any number of ranks and workers, and resumes with no loader state.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from dataset_curation.errors import UserError
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.pairs import Pairs, open_training
from thermalgen.data.augment import whole_view

_PERIOD = 10_000
_KEEP_DECODED_PIXELS = 128_000_000
_ORDER, _NOISE = range(2)


@dataclass(frozen=True)
class Draw:
    """Pair `index` of style number `style`, on that style's pass number `epoch`."""

    style: int
    index: int
    epoch: int


class Order:
    """Interleaves styles evenly by weight, and walks each in a new shuffle every epoch."""

    def __init__(self, sizes: Sequence[int], weights: Sequence[float], seed: int) -> None:
        self._sizes, self._seed = list(sizes), seed
        self._quotas = [max(round(_PERIOD * weight / sum(weights)), 1) for weight in weights]
        turns = sorted(
            ((turn + 0.5) / quota, style, turn)
            for style, quota in enumerate(self._quotas)
            for turn in range(quota)
        )
        self._pattern = [(style, turn) for _, style, turn in turns]

    def __getitem__(self, position: int) -> Draw:
        period, offset = divmod(position, len(self._pattern))
        style, turn = self._pattern[offset]
        epoch, place = divmod(period * self._quotas[style] + turn, self._sizes[style])
        return Draw(
            style, int(_shuffle(self._seed, style, epoch, self._sizes[style])[place]), epoch
        )

    def epochs(self, positions: int) -> list[int]:
        """How many epochs of each style the first `positions` begin."""
        periods, offset = divmod(positions, len(self._pattern))
        draws = [periods * quota for quota in self._quotas]
        for style, _ in self._pattern[:offset]:
            draws[style] += 1
        return [-(-count // size) for count, size in zip(draws, self._sizes, strict=True)]

    def random(self, position: int) -> np.random.Generator:
        """The source of everything else that is random about this position."""
        return np.random.default_rng([self._seed, _NOISE, position])


@lru_cache(maxsize=256)
def _shuffle(seed: int, style: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER, style, epoch]).permutation(size)


class Mix:
    """The training and validation pairs of the chosen styles, in the order of their names."""

    def __init__(self, folder: Path, weights: Mapping[str, float] | None, seed: int) -> None:
        manifest = Manifest.of(folder)
        if weights is None:
            styles = manifest.of_kind("pairs")
            weights = {name: 1.0 for name, style in styles.items() if style.count("train")}
        for name in weights:
            if not manifest.style(name).count("train"):
                raise UserError(f"style '{name}' has no train split in {folder}")
        self.weights = {name: weights[name] for name in sorted(weights) if weights[name] > 0}
        if not self.weights:
            raise UserError(
                f"nothing to train on: no style in {folder} has a train split and weight"
            )
        opened = [open_training(folder, name) for name in self.weights]
        self.train: list[Pairs] = [train for train, _ in opened]
        self.val: list[Pairs] = [val for _, val in opened]
        self.order = Order([len(pairs) for pairs in self.train], list(self.weights.values()), seed)
        if sum(pairs.pixels for pairs in self.train) <= _KEEP_DECODED_PIXELS:
            for pairs in self.train:
                pairs.keep_decoded()

    def fingerprints(self) -> dict[str, str]:
        """What a run must find unchanged when it continues, by a name to show the user."""
        total = sum(self.weights.values())
        shares = ", ".join(f"{name} {weight / total:.6f}" for name, weight in self.weights.items())
        data = {f"the training data of '{p.style}'": p.fingerprint() for p in self.train}
        return {"the mix of styles": shares} | data

    def probe(self, size: int, count: int = 32) -> dict[str, torch.Tensor]:
        """A batch of about `count` whole training pairs, shared equally among the styles."""
        chosen = [pairs.spread(-(-count // len(self.train))) for pairs in self.train]
        views = [whole_view(pairs, index, size) for pairs in chosen for index in range(len(pairs))]
        return torch.utils.data.default_collate(views)
