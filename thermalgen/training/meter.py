"""A run's losses and speed. Losses stay on the device between reports, so no step waits for it."""

import math
import time
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from dataset_curation.errors import UserError
from thermalgen.data.loader import load_batches
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Recipe
from thermalgen.training.task import Examples, Task


class Meter:
    def __init__(self, recipe: Recipe, engine: Engine, peak_rate: float | None) -> None:
        """`peak_rate` is the images per second of a rank whose device only ever multiplied."""
        self._recipe, self._ranks, self._peak_rate = recipe, engine.ranks, peak_rate
        self._rows: list[Tensor] = []
        self._names: list[str] = []
        self.seconds = self.waiting = 0.0
        # How many of the latest steps were skipped, as of the last report.
        self.skipped_in_a_row = 0

    def add(self, values: Mapping[str, Tensor], norm: Tensor) -> None:
        self._names = [*values, "grad_norm"]
        self._rows.append(torch.stack([*values.values(), norm]))

    def report(self, step: int) -> dict[str, float]:
        """Means over all ranks and the steps since the last report. Raises if the run diverged."""
        began = time.perf_counter()
        rows = torch.stack(self._ranks.gather(torch.stack(self._rows).cpu())).mean(0)
        self.seconds += time.perf_counter() - began  # The device has only now caught up.
        taken = rows[:, -1].isfinite()
        for row, ok in zip(rows.tolist(), taken.tolist(), strict=True):
            self.skipped_in_a_row = 0 if ok else self.skipped_in_a_row + 1
            if self.skipped_in_a_row >= min(self._recipe.max_skipped_steps, self._recipe.steps):
                raise self._diverged(step, row)
        rate = len(rows) * self._recipe.batch_size / self.seconds
        values = dict(zip(self._names, rows[taken].mean(0).tolist(), strict=True))
        values |= {
            "images_per_second": rate,
            "data_wait": self.waiting / self.seconds,
            "skipped_steps": len(rows) - int(taken.sum()),
        }
        if self._peak_rate is not None:
            values["peak_share"] = rate / self._ranks.world / self._peak_rate
        self._rows.clear()
        self.seconds = self.waiting = 0.0
        return values

    def _diverged(self, step: int, row: list[float]) -> UserError:
        bad = [
            name for name, value in zip(self._names, row, strict=True) if not math.isfinite(value)
        ]
        return UserError(
            f"stopped at step {step}: {bad[0]} was non-finite on {self.skipped_in_a_row} steps in "
            "a row, which were skipped. Try a lower optimizer.lr, optimizer.clip=1 or "
            "tuning.precision=float32"
        )


def peak_images_per_second(
    task: Task, examples: Examples, engine: Engine, side: int = 8192
) -> float:
    """The device's measured rate of matrix products, over the operations that one image takes."""
    images = 2  # Batch normalization refuses one.
    (batch,) = load_batches(examples.at, [range(images)], engine.device, workers=0)
    with FlopCounterMode(display=False) as counter, torch.compiler.set_stance("force_eager"):
        with engine.autocast():
            loss = task.losses(task.model, batch)["loss"]
        loss.backward()
    task.model.zero_grad()
    dtype = torch.bfloat16 if engine.bf16 else torch.float32
    matrix = torch.randn(side, side, dtype=dtype, device=engine.device)
    fastest = math.inf
    for _ in range(6):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        fastest = min(fastest, time.perf_counter() - began)
    return images * 2 * side**3 / fastest / counter.get_total_flops()
