"""Reading text, and writing files so that a crash or a second job never leaves half of one."""

import fcntl
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dataset_curation.errors import UserError


@contextmanager
def replacing(path: Path, within: Path | None = None) -> Iterator[Path]:
    """Yield a hidden path to write. It becomes `path`, synced to disk, if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (within or path.parent) / f".{uuid.uuid4().hex}.partial"
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def decode_text(content: bytes) -> str:
    """UTF-8 or UTF-16, with or without its mark. Other bytes become U+FFFD."""
    return content.decode(json.detect_encoding(content), errors="replace")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_foreign_folder(folder: Path, what: str, mark: str = ".lock") -> None:
    """Refuse a folder that holds files but no `mark`, which by default `sole_writer` leaves."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, not a folder")
    if not (folder / mark).exists() and any(folder.glob("[!.]*")):
        raise UserError(f"{folder} holds other files and is not {what}: choose a new folder")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold `folder` against other processes. The lock ends with its holder, however that dies.

    A POSIX lock works across the nodes of a shared file system, and forked loader workers,
    which can outlive a killed job, do not inherit it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise UserError(
                f"another job is writing {folder}: wait for it, or choose another folder"
            ) from None
        yield
