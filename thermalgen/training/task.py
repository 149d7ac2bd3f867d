"""What the loop needs from something that it trains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from PIL import Image
from torch import Tensor, nn

from dataset_curation.shards.read import ShardReader
from thermalgen.data.loader import Batch


@dataclass(frozen=True)
class Examples:
    """`at(position)` is a pure function that gives one sample's arrays, read from `readers`."""

    at: Callable[[int], Mapping[str, Any]]
    readers: Sequence[ShardReader]


@dataclass(frozen=True)
class Validation:
    """Scores by style and then by name, and a picture of a few samples."""

    scores: dict[str, dict[str, float]]
    sheet: Image.Image | None


class Task(Protocol):
    """A task is built on every rank, from the recipe and the `Engine`, and writes nothing then."""

    # The network that is averaged and exported, and an optional adversary.
    model: nn.Module
    critic: nn.Module | None
    # The hidden parts of `model`: units of compilation and activation checkpointing, and Muon's.
    blocks: Sequence[nn.Module]
    # Hashes of the data and weights that the run depends on, by a name to show the user.
    inputs: dict[str, str]

    def examples(self) -> Examples:
        """Prepare the run's samples. Every rank calls this, and may share the work."""

    def losses(self, model: Callable[..., Any], batch: Batch) -> dict[str, Tensor]:
        """Batch means, all logged. `loss` trains the model, and `critic_loss` the critic."""

    def validate(self, model: nn.Module) -> Validation:
        """Score the averaged model. Every rank calls this."""

    def export(self, model: nn.Module, folder: Path) -> None:
        """Write the averaged model. Only the first rank calls this."""
