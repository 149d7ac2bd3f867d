"""Where a run's numbers and pictures go: `metrics.jsonl`, `samples/` and, if asked, W&B.

The only module that imports wandb. Only the first rank makes a tracker.
"""

import json
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from PIL import Image

from dataset_curation.files import replacing, write_atomically
from thermalgen.training.recipe import WandbSettings
from thermalgen.training.run_folder import RunRecord

_CONNECT_SECONDS, _FINISH_SECONDS = 30, 60


class Tracker:
    def __init__(self, folder: Path, record: RunRecord, settings: WandbSettings, step: int) -> None:
        self._folder, self._path = folder, folder / "metrics.jsonl"
        # Steps after the checkpoint are about to be run again, and a kill can cut the last line.
        lines = self._path.read_bytes().splitlines(keepends=True) if self._path.exists() else []
        kept = [
            line for line in lines if line.endswith(b"}\n") and json.loads(line)["step"] <= step
        ]
        write_atomically(self._path, b"".join(kept))
        self._mirror = None
        if settings.project:
            self._mirror = _Mirror(folder, record, settings)
            for line in kept:
                self._mirror.send(json.loads(line))

    def log(self, step: int, values: Mapping[str, float], sheet: Image.Image | None = None) -> None:
        """A step has at most two rows: its `loss` and speed, and then its validation."""
        row: dict[str, Any] = {"step": step}
        row |= {name: value if math.isfinite(value) else None for name, value in values.items()}
        with self._path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        if sheet is not None:
            with replacing(_sheet_path(self._folder, step)) as partial:
                sheet.save(partial, "PNG")
        if self._mirror:
            self._mirror.send(row)

    def close(self, failed: bool) -> None:
        if self._mirror:
            self._mirror.close(failed)


class _Mirror:
    """A W&B run that gets each row once, however often it is offered.

    A scheduler's SIGTERM ends W&B's own process before the last rows reach it, and after a kill
    some steps run twice. So a row has a fixed place, and only those past the last one are sent.
    """

    def __init__(self, folder: Path, record: RunRecord, settings: WandbSettings) -> None:
        self._folder, self._mark = folder, folder / "wandb" / f"{record.id}.last"
        self._run = _start_wandb(
            folder, settings, id=record.id, job_type=record.task, config=record.recipe
        )
        self._last = int(self._mark.read_text()) if self._mark.exists() else -1
        if self._run is not None and not self._run.offline:
            # What was handed over may not have been uploaded. Only the server knows.
            with self._may_fail():
                self._last = self._run.summary.get("_step", -1)

    def send(self, row: dict[str, Any]) -> None:
        validation = "loss" not in row
        place = 2 * row["step"] + validation
        if self._run is None or place <= self._last:
            return
        import wandb

        sheet = _sheet_path(self._folder, row["step"])
        with self._may_fail():
            picture = {"samples": wandb.Image(str(sheet))} if validation and sheet.exists() else {}
            self._run.log(row | picture, step=place, commit=True)
            write_atomically(self._mark, b"%d" % place)
            self._last = place

    def close(self, failed: bool) -> None:
        if self._run is not None:
            with self._may_fail():
                self._run.finish(exit_code=int(failed))

    @contextmanager
    def _may_fail(self) -> Iterator[None]:
        """Whatever happens to W&B, training goes on."""
        try:
            yield
        except Exception as error:
            _warn(f"W&B stopped ({error}). It gets the rest when the run is next continued.")
            self._run = None
            _end_service()


def _sheet_path(folder: Path, step: int) -> Path:
    return folder / "samples" / f"step-{step:09d}.png"


def log_table(
    folder: Path,
    project: str,
    columns: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    sheet: Path,
) -> None:
    """Send an evaluation to W&B as a run of its own."""
    run = _start_wandb(folder, WandbSettings(project=project), job_type="evaluate")
    if run is not None:
        import wandb

        table = wandb.Table(list(columns), [[row.get(name) for name in columns] for row in rows])
        run.log({"scores": table, "samples": wandb.Image(str(sheet))})
        run.finish()


def _start_wandb(folder: Path, settings: WandbSettings, **identity: Any) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    for mode in ("offline",) if settings.offline else (None, "offline"):
        try:
            run = wandb.init(
                project=settings.project,
                entity=settings.entity,
                name=settings.name or folder.resolve().name,
                resume="allow",
                mode=mode,
                dir=folder,
                **identity,
                # Its machine survey reads the environment, the git checkout and cloud metadata.
                settings=wandb.Settings(
                    x_disable_stats=True,
                    x_disable_meta=True,
                    x_disable_machine_info=True,
                    disable_git=True,
                    save_code=False,
                    x_save_requirements=False,
                    console="off",
                    quiet=True,
                    init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", _CONNECT_SECONDS)),
                    login_timeout=_CONNECT_SECONDS,
                    # By default it waits for ever for a server that has gone, holding every GPU.
                    finish_timeout=_FINISH_SECONDS,
                ),
            )
        except Exception as error:
            after = "goes on without it" if mode else f"is logged offline, in {folder}/wandb"
            _warn(f"W&B could not start, so the run {after}: {error}")
            _end_service()  # Until then it counts the run's id as taken.
            continue
        run.define_metric("*", step_metric="step")
        return run
    return None


def _end_service() -> None:
    """End W&B's process. If that has died, W&B would otherwise print a traceback at exit."""
    import wandb

    with suppress(Exception):
        wandb.teardown()


def _warn(message: str) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr, flush=True)
