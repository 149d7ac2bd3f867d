"""Where a run's numbers and pictures go: `metrics.jsonl`, `samples/` and, if asked, W&B.

The only module that imports wandb. Only the first rank makes a tracker.
"""

import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from dataset_curation.files import replacing, write_atomically
from thermalgen.training.recipe import WandbSettings
from thermalgen.training.run_folder import RunRecord

_CONNECT_SECONDS = 30


class Tracker:
    def __init__(self, folder: Path, record: RunRecord, settings: WandbSettings, step: int) -> None:
        self._folder, self._path = folder, folder / "metrics.jsonl"
        # Steps after the checkpoint are about to be run again, and a kill can cut the last line.
        lines = self._path.read_bytes().splitlines(keepends=True) if self._path.exists() else []
        kept = [
            line for line in lines if line.endswith(b"}\n") and json.loads(line)["step"] <= step
        ]
        write_atomically(self._path, b"".join(kept))
        self._run = None
        if settings.project:
            self._run = _start_wandb(
                folder, settings, id=record.id, job_type=record.task, config=record.recipe
            )

    def log(self, step: int, values: Mapping[str, float], sheet: Image.Image | None = None) -> None:
        row: dict[str, Any] = {"step": step}
        row |= {name: value if math.isfinite(value) else None for name, value in values.items()}
        with self._path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        if sheet is not None:
            with replacing(self._folder / "samples" / f"step-{step:09d}.png") as partial:
                sheet.save(partial, "PNG")
        if self._run is not None:
            import wandb

            try:
                self._run.log(row | ({"samples": wandb.Image(sheet)} if sheet else {}))
            except Exception as error:  # Whatever happens to W&B, training goes on.
                _warn(f"W&B failed, so only {self._path} is written from here on: {error}")
                self._run = None

    def close(self, failed: bool) -> None:
        if self._run is not None:
            try:
                self._run.finish(exit_code=int(failed))
            except Exception as error:
                _warn(f"W&B did not finish its upload: {error}")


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
                    console="off",
                    quiet=True,
                    init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", _CONNECT_SECONDS)),
                    login_timeout=_CONNECT_SECONDS,
                ),
            )
        except Exception as error:
            after = "goes on without it" if mode else f"is logged offline, in {folder}/wandb"
            _warn(f"W&B could not start, so the run {after}: {error}")
            wandb.teardown()  # Until then its service counts the run's id as taken.
            continue
        # W&B's own step may not go back, while ours does after a resume.
        run.define_metric("*", step_metric="step")
        return run
    return None


def _warn(message: str) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr, flush=True)
