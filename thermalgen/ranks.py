"""The processes that share a job, and the few things they tell each other."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from dataset_curation.errors import UserError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """This process among `world`. `group` is a CPU group, so using it never waits for a GPU."""

    device: torch.device
    rank: int = 0
    world: int = 1
    local_rank: int = 0
    group: Any = None

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def say(self, message: str) -> None:
        if self.is_main:
            print(message, flush=True)

    def warn(self, message: str) -> None:
        if self.is_main:
            print(f"Warning: {message}", file=sys.stderr, flush=True)

    def share(self, items: Sequence[Value]) -> Sequence[Value]:
        """This rank's part of `items`. Each item belongs to exactly one rank."""
        return items[self.rank :: self.world]

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        if self.world == 1:
            return [value]
        values: list[Any] = [None] * self.world
        dist.all_gather_object(values, value, group=self.group)
        return values

    def maximum(self, *numbers: int) -> list[int]:
        """Each number's largest value on any rank."""
        tensor = torch.tensor(numbers)
        if self.world > 1:
            dist.all_reduce(tensor, dist.ReduceOp.MAX, group=self.group)
        return tensor.tolist()

    def on_each(self, action: Callable[[], Value]) -> list[Value]:
        """Run `action` everywhere and gather the results. One rank's failure is raised by all."""
        outcome: Value | Exception
        try:
            outcome = action()
        except (UserError, OSError) as error:
            outcome = error
        results = []
        for each in self.gather(outcome):
            if isinstance(each, Exception):
                raise each
            results.append(each)
        return results

    def in_rounds(
        self,
        items: Sequence[Value],
        work: Callable[[Value], Any],
        done: Callable[[int], Any] = lambda count: None,
    ) -> None:
        """Have one rank `work` on each item. They meet after each, so none waits long enough to
        time out, and `done` then hears how many items were finished."""
        for start in range(0, len(items), self.world):
            together = items[start : start + self.world]
            self.on_each(partial(_apply, work, self.share(together)))
            done(len(together))

    def on_main(self, action: Callable[[], Value]) -> Value:
        """Run `action` on the first rank. All get its result or its failure."""
        return self.on_each(action if self.is_main else lambda: None)[0]  # type: ignore[return-value]


def _apply(work: Callable[[Value], Any], items: Sequence[Value]) -> None:
    for item in items:
        work(item)
