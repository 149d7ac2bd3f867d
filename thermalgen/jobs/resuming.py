"""A folder of work in progress, which belongs to one job and lets it resume."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dataset_curation.errors import UserError
from dataset_curation.files import refuse_foreign_folder, sole_writer
from dataset_curation.schema import Document

JOB = ".job.json"


class _Job(Document):
    settings: dict[str, Any]


def check_job(folder: Path, settings: Mapping[str, Any]) -> None:
    before, now = _Job.read(folder / JOB).settings, json.loads(json.dumps(settings))
    if changed := [key for key in before | now if before.get(key) != now.get(key)]:
        raise UserError(
            f"{folder} was made with another {changed[0]}: remove it, or choose another --out"
        )


@contextmanager
def resumable(folder: Path, settings: Mapping[str, Any]) -> Iterator[None]:
    """Hold `folder`, refusing one whose work was done with other settings."""
    refuse_foreign_folder(folder, "this command's own")
    with sole_writer(folder):
        if (folder / JOB).exists():
            check_job(folder, settings)
        else:
            _Job(settings=dict(settings)).write(folder / JOB)
        yield
