"""Checkpoints: whole or absent, checked by hash, and the same under every backend."""

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from dataset_curation.errors import UserError
from dataset_curation.files import sha256_of
from dataset_curation.schema import Document, read_json
from thermalgen.models.storage import read_tensors, write_tensors

_STATE = "state.json"


class Checkpoint(Document):
    """`parts` holds each file's SHA-256."""

    step: int
    parts: dict[str, str]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save(self, step: int, parts: Mapping[str, Mapping[str, Tensor]], keep: int) -> None:
        """Older checkpoints are pruned only once this one is on the disk."""
        self._remove_partial()
        partial = self.folder / f".{uuid.uuid4().hex}.partial"
        try:
            hashes = {}
            for name, tensors in parts.items():
                write_tensors(tensors, partial / f"{name}.safetensors")
                hashes[name] = sha256_of(partial / f"{name}.safetensors")
            Checkpoint(step=step, parts=hashes).write(partial / _STATE)
            partial.rename(self._path(step))
        except (OSError, UserError) as error:
            shutil.rmtree(partial, ignore_errors=True)
            raise UserError(
                f"could not save step {step}; earlier checkpoints are intact: {error}"
            ) from None
        for old in self._all()[:-keep]:
            # Renamed first, so that a kill in the middle leaves no half of a checkpoint.
            old.rename(old.with_name(f".{old.name}.partial"))
        self._remove_partial()

    def newest(self) -> Checkpoint | None:
        """The newest checkpoint that is intact. Damaged ones after it are reported and renamed."""
        damaged: list[tuple[Path, str]] = []
        for path in reversed(self._all()):
            try:
                checkpoint = self._verify(path)
            except _DamagedError as error:
                damaged.append((path, str(error)))
                continue
            for bad, reason in damaged:
                print(f"Checkpoint {bad} is damaged ({reason}); falling back to {path.name}")
                bad.rename(bad.with_name(f"damaged-{bad.name}-{uuid.uuid4().hex[:6]}"))
            return checkpoint
        if damaged:
            raise UserError(
                f"every checkpoint in {self.folder} is damaged ({damaged[0][1]}): restore one, "
                "or move that folder away to start again"
            )
        return None

    def read(self, checkpoint: Checkpoint, part: str) -> dict[str, Tensor]:
        return read_tensors(self._path(checkpoint.step) / f"{part}.safetensors")

    def _verify(self, path: Path) -> Checkpoint:
        try:
            version = read_json(path / _STATE).get("format_version")
        except UserError as error:
            raise _DamagedError(str(error)) from None
        try:
            checkpoint = Checkpoint.read(path / _STATE)
        except UserError as error:
            if isinstance(version, int) and version > Checkpoint.VERSION:
                raise
            raise _DamagedError(str(error)) from None
        if path != self._path(checkpoint.step):
            raise _DamagedError(f"it holds step {checkpoint.step}")
        for name, digest in checkpoint.parts.items():
            file = path / f"{name}.safetensors"
            if not file.is_file() or sha256_of(file) != digest:
                raise _DamagedError(f"{file.name} is missing or has changed")
        return checkpoint

    def _path(self, step: int) -> Path:
        return self.folder / f"step-{step:09d}"

    def _all(self) -> list[Path]:
        return sorted(self.folder.glob("step-" + "[0-9]" * 9))

    def _remove_partial(self) -> None:
        for leftover in self.folder.glob(".*.partial"):
            shutil.rmtree(leftover)


class _DamagedError(Exception):
    pass
