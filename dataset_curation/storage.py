"""Where a curated folder lives: on a file system, or at any fsspec URL."""

import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, cast

from dataset_curation.errors import UserError
from dataset_curation.files import replacing, sole_writer


def locate(place: str | Path) -> Path:
    """A `Path`, or for a URL a `UPath`, which has the same methods."""
    if not isinstance(place, str):
        return place
    if place.startswith("pipe:"):
        raise UserError("a pipe: URL would run a shell command: give a folder or an fsspec URL")
    if not re.match(r"[a-zA-Z][\w+.-]+://", place):
        return Path(place).expanduser()
    from upath import UPath

    try:
        remote = UPath(place)
        remote.fs  # noqa: B018 (raises here if the protocol's package is missing)
    except (ImportError, ValueError) as error:
        raise UserError(f"cannot use {place}: {error}") from None
    return Path(remote.path) if remote.protocol in ("file", "local") else cast(Path, remote)


def is_remote(path: Path) -> bool:
    return hasattr(path, "fs")


def claim(folder: Path) -> AbstractContextManager[None]:
    """A context that holds `folder` against other jobs."""
    return _sole_remote_writer(folder) if is_remote(folder) else sole_writer(folder)


@contextmanager
def _sole_remote_writer(folder: Any) -> Iterator[None]:
    """Object stores have no locks, but can refuse to create a file that exists."""
    # fsspec answers from the listings that it has seen, which another job may have outdated.
    folder.fs.invalidate_cache()
    folder.mkdir(parents=True, exist_ok=True)
    held = folder / ".writing"
    try:
        folder.fs.pipe_file(held.path, b"", mode="create")
    except FileExistsError:
        raise UserError(
            f"another job is writing {folder}: wait for it, or if it was killed, remove {held}"
        ) from None
    try:
        (folder / ".lock").write_bytes(b"")
        yield
    finally:
        held.unlink(missing_ok=True)


@contextmanager
def storing(path: Path) -> Iterator[Path]:
    """Yield a local path to write. It becomes `path`, whole, if the block succeeds."""
    if not is_remote(path):
        with replacing(path) as partial:
            yield partial
        return
    remote: Any = path
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch, "file")
        remote.parent.mkdir(parents=True, exist_ok=True)
        hidden = remote.with_name(f".{uuid.uuid4().hex}.partial").path
        remote.fs.put_file(str(Path(scratch, "file")), hidden)
        remote.fs.mv(hidden, remote.path)


def store(path: Path, content: bytes) -> None:
    with storing(path) as partial:
        partial.write_bytes(content)
