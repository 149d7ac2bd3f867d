"""The one training loop. It owns devices, logging, checkpoints and signals; tasks own the maths."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import torch
from PIL import Image

from dataset_curation.errors import UserError
from dataset_curation.progress import progress_bar
from dataset_curation.schema import Document
from thermalgen.data.loader import Batch, load_batches
from thermalgen.models.storage import DESCRIPTION
from thermalgen.training.checkpoints import Checkpoints
from thermalgen.training.engine import Engine
from thermalgen.training.launch import Launch, launched
from thermalgen.training.meter import Meter, peak_images_per_second
from thermalgen.training.recipe import Recipe
from thermalgen.training.run_folder import RunRecord, claim_run
from thermalgen.training.state import TrainingState
from thermalgen.training.stopping import listening_for_stop
from thermalgen.training.task import Examples, Task
from thermalgen.training.tracking import Tracker

_VALIDATED = "validated.json"
SomeRecipe = TypeVar("SomeRecipe", bound=Recipe)


def train(name: str, make_task: Callable[[SomeRecipe, Engine], Task], recipe: SomeRecipe) -> Path:
    """Start or continue the run in `recipe.out`, and return the folder of its exported model.

    A signal saves the run and then exits with the status that a shell expects of it.
    """
    folder = Path(recipe.out).expanduser()
    with launched(recipe.timeout_seconds, recipe.tuning.threads) as launch, ExitStack() as held:
        if launch.zero_stage and recipe.optimizer.name == "muon":
            raise UserError("ZeRO splits the matrices of Muon: use DDP or optimizer.name=adamw")
        engine = Engine.choose(recipe, launch.ranks, launch.cores, launch.zero_stage)
        torch.manual_seed(recipe.seed)
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        task = make_task(recipe, engine)
        claim = claim_run(folder, name, recipe, task.inputs)
        record = launch.ranks.on_main(lambda: held.enter_context(claim))
        signal = _Run(task, recipe, engine, folder).run(launch, record)
    if signal:
        raise SystemExit(128 + signal)
    return folder / "model"


class _Validated(Document):
    """The last step that was validated, and the selection score of the model that is exported."""

    step: int = 0
    best: float | None = None


class _Run:
    def __init__(self, task: Task, recipe: Recipe, engine: Engine, folder: Path) -> None:
        self.task, self.recipe, self.engine, self.folder = task, recipe, engine, folder
        self.ranks = engine.ranks
        self.checkpoints = Checkpoints(folder / "checkpoints")
        self.tracker: Tracker | None = None
        self.validated = _Validated()

    def run(self, launch: Launch, record: RunRecord) -> int:
        """Returns the number of the signal that stopped the run, or 0."""
        recipe, ranks, model = self.recipe, self.ranks, self.folder / "model"
        start = ranks.on_main(self.checkpoints.newest)
        step = start.step if start else 0
        if step > recipe.steps:
            raise UserError(f"{self.folder} is at step {step} already, past steps={recipe.steps}")
        if ranks.on_main((model / DESCRIPTION).exists):
            if start is None:
                raise UserError(
                    f"{self.folder} has a model but no checkpoint, and starting again would "
                    f"replace it: choose another out=, with init_from={model} to build on it"
                )
            path = self.folder / _VALIDATED
            self.validated = ranks.on_main(
                lambda: _Validated.read(path) if path.exists() else _Validated()
            )
        if start:
            ranks.say(f"Resuming from step {step}")
        if step == recipe.steps == self.validated.step:
            ranks.say(f"The run is complete. Its model is {model}")
            return 0
        zero = f", ZeRO-{launch.zero_stage}" if launch.zero_stage else ""
        ranks.say(f"Training {record.task} to step {recipe.steps} ({self.engine}{zero})")

        examples = self.task.examples()
        self._stage(examples)
        on_gpu = self.engine.device.type == "cuda"
        peak = peak_images_per_second(self.task, examples, self.engine) if on_gpu else None
        meter = Meter(recipe, self.engine, peak)
        state = TrainingState(self.task, recipe, launch, self.engine, self.checkpoints, start)
        ranks.on_main(
            lambda: setattr(self, "tracker", Tracker(self.folder, record, recipe.wandb, step))
        )
        failed = True
        try:
            if step and self._validates_at(step) and self.validated.step != step:
                self._validate(state)
            signal = self._steps(state, examples, meter)
            failed = False
        finally:
            if self.tracker:
                self.tracker.close(failed)
        if state.step < recipe.steps:
            ranks.say(f"Stopped at step {state.step} and saved. The same command continues.")
        else:
            ranks.say(f"Finished. The model is {model}")
        return signal

    def _steps(self, state: TrainingState, examples: Examples, meter: Meter) -> int:
        recipe, engine, ranks, size = self.recipe, self.engine, self.ranks, self.recipe.batch_size
        steps = range(state.step, recipe.steps)
        groups = (group for step in steps for group in engine.positions(step, size))
        batches = load_batches(examples.at, groups, engine.device, engine.workers)
        bar = progress_bar(
            "Training", steps.stop * size, done=steps.start * size, show=ranks.is_main
        )

        def micro_batches() -> Iterator[Batch]:
            for _ in range(engine.accumulation):
                began = time.perf_counter()
                batch = next(batches)
                meter.waiting += time.perf_counter() - began
                yield batch

        saved_at = time.monotonic()
        with listening_for_stop() as request, closing(batches), bar:
            for step in range(steps.start + 1, steps.stop + 1):
                began, rate = time.perf_counter(), state.rate
                meter.add(*state.advance(micro_batches()))
                # Signals and clocks differ between ranks, so they agree before any of them acts.
                signal, stop_file, overdue = ranks.maximum(
                    request.signal,
                    ranks.is_main and request.file_appeared(),
                    time.monotonic() - saved_at > 60 * recipe.checkpoint.every_minutes,
                )
                meter.seconds += time.perf_counter() - began
                bar.update(size)

                ending = signal or stop_file or step == recipe.steps
                validate = self._validates_at(step)
                save = ending or validate or overdue or step % recipe.checkpoint.every_steps == 0
                if save or step % recipe.log_every == 0:
                    values = meter.report(step) | {"lr": rate}
                    bar.set_postfix_str(f"step {step}, loss {values['loss']:.4f}", refresh=False)
                    if values["skipped_steps"] and ranks.is_main:
                        bar.write(
                            f"Step {step}: skipped {values['skipped_steps']} non-finite steps"
                        )
                    self._log(step, values)
                # While steps are being skipped, a save would only push out a healthier one.
                if ending or (save and not meter.skipped_in_a_row):
                    # Saved first, so that a failure in validation loses nothing. A run that has
                    # to stop leaves its validation for when it resumes.
                    self._save(state)
                    saved_at = time.monotonic()
                    if validate and (step == recipe.steps or not ending):
                        bar.clear()
                        self._validate(state)
                if ending:
                    if ranks.is_main and step < recipe.steps:
                        request.acknowledge()
                    return signal
        return 0

    def _validates_at(self, step: int) -> bool:
        return step == self.recipe.steps or step % self.recipe.validation.every_steps == 0

    def _log(self, step: int, values: dict[str, float], sheet: Image.Image | None = None) -> None:
        self.ranks.on_main(lambda: self.tracker.log(step, values, sheet) if self.tracker else None)

    def _validate(self, state: TrainingState) -> None:
        """Score the averaged model, and export it unless an earlier one was chosen over it."""
        network, select = state.averaged(), self.recipe.validation.select
        result = self.task.validate(network)
        by_style = result.scores.values()
        names = dict.fromkeys(name for each in by_style for name in each)
        means = {name: fmean(each[name] for each in by_style if name in each) for name in names}
        if means:
            shown = ", ".join(f"{name} {value:.3f}" for name, value in means.items())
            self.ranks.say(f"Step {state.step} validation: {shown}")
        if means or result.sheet is not None:
            values = {f"val/{name}": value for name, value in means.items()}
            for style, scores in result.scores.items():
                values |= {f"val/{style}/{name}": value for name, value in scores.items()}
            self._log(state.step, values, result.sheet)
        score, best = means.get(select) if select else None, self.validated.best
        sign = self.recipe.SCORES[select] if select else 1
        if score is None or best is None or sign * score >= sign * best:
            best = score if score is not None and math.isfinite(score) else None
            self.ranks.on_main(lambda: self.task.export(network, self.folder / "model"))
        self.validated = _Validated(step=state.step, best=best)
        self.ranks.on_main(lambda: self.validated.write(self.folder / _VALIDATED))

    def _save(self, state: TrainingState) -> None:
        parts, keep = state.tensors(), self.recipe.checkpoint.keep
        self.ranks.on_main(lambda: self.checkpoints.save(state.step, parts, keep))

    def _stage(self, examples: Examples) -> None:
        """Copy the shards to each node's own disk, meeting after each so that no rank times out."""
        if self.recipe.tuning.stage_dir is None:
            return
        folder = Path(os.path.expandvars(self.recipe.tuning.stage_dir)).expanduser()
        if "$" in str(folder):
            raise UserError(f"tuning.stage_dir names a variable that is not set: {folder}")
        for reader in examples.readers:
            for number in range(len(reader.shards)):
                self.ranks.on_each(
                    partial(reader.stage, number, folder, self.ranks.local_rank == 0)
                )
