"""The RUN folder, which belongs to one recipe and to one job at a time."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dataset_curation.errors import UserError
from dataset_curation.files import refuse_foreign_folder, sole_writer
from dataset_curation.schema import Document
from thermalgen.training.recipe import Recipe

_RECORD = "run.json"


class RunRecord(Document):
    """`id` names the run in W&B across restarts."""

    id: str
    task: str
    recipe: dict[str, Any]
    inputs: dict[str, str]


@contextmanager
def claim_run(
    folder: Path, task: str, recipe: Recipe, inputs: Mapping[str, str]
) -> Iterator[RunRecord]:
    """Hold `folder` for this run, refusing one in which another recipe has made progress."""
    if not (folder / _RECORD).exists():
        refuse_foreign_folder(folder, "a training run")
    with sole_writer(folder):
        record = RunRecord(
            id=os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex[:12],
            task=task,
            recipe=recipe.model_dump(mode="json"),
            inputs=dict(inputs),
        )
        if (folder / _RECORD).exists():
            before = RunRecord.read(folder / _RECORD)
            difference = _difference(before, record, type(recipe))
            if difference is None:
                record = record.model_copy(update={"id": before.id})
            elif (folder / "checkpoints").exists() or (folder / "model").exists():
                raise UserError(
                    f"{folder} holds a run with another recipe ({difference}): choose another out="
                )
        record.write(folder / _RECORD)
        yield record


def flatten(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested fields by their `key.path`."""
    flat: dict[str, Any] = {}
    for key, value in fields.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _difference(before: RunRecord, now: RunRecord, recipe_type: type[Recipe]) -> str | None:
    if before.task != now.task:
        return f"it trains a {before.task}, not a {now.task}"
    # Parsed again, so that keys added by later releases compare by their defaults.
    old = flatten(recipe_type.parse(before.recipe, _RECORD).model_dump(mode="json"))
    new = flatten(now.recipe)
    for key in old | new:
        free = any(f"{key}.".startswith(f"{free}.") for free in recipe_type.MAY_CHANGE)
        if not free and old.get(key) != new.get(key):
            return f"{key} was {old.get(key)}, and is now {new.get(key)}"
    for name in before.inputs | now.inputs:
        if before.inputs.get(name) != now.inputs.get(name):
            return f"{name} is not what the run began with"
    return None
