"""Random access to the samples of a list of shards, checked against the manifest."""

import hashlib
import io
import json
import shutil
import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.files import replacing
from dataset_curation.shards.manifest import Shard
from dataset_curation.shards.write import index_path


def read_index(folder: Path, shard: Shard) -> dict[str, Any]:
    """A shard's index, once the shard's size and the index's hash match the manifest."""
    tar = folder / shard.path
    try:
        size, index = tar.stat().st_size, index_path(tar).read_bytes()
    except OSError as error:
        raise _mismatch(tar, f"{error.strerror}: {error.filename}") from None
    if size != shard.bytes:
        raise _mismatch(tar, f"it has {size} bytes, not {shard.bytes}")
    if hashlib.sha256(index).hexdigest() != shard.index_sha256:
        raise _mismatch(tar, "its index has changed")
    return json.loads(index)


def read_metas(folder: Path, shards: Sequence[Shard]) -> list[dict[str, Any]]:
    """Every sample's JSON, without reading the tars."""
    return [meta for shard in shards for meta in read_index(folder, shard)["meta"]]


class ShardReader:
    """Sample `i` of `shards` as a dict from extension to bytes. Nothing is decoded or unpickled."""

    def __init__(
        self, folder: Path, shards: Sequence[Shard], indexes: Sequence[dict[str, Any]] = ()
    ) -> None:
        """`indexes` are the shards' own, from a caller that has read them already."""
        self._tars = [folder / shard.path for shard in shards]
        self.shards = list(shards)
        spans = [np.empty((0, 4), np.int64)]
        for number, index in enumerate(indexes or (read_index(folder, each) for each in shards)):
            sizes = np.array(index["size"])
            columns = [np.full_like(sizes, number), sizes.cumsum() - sizes, sizes, index["crc32"]]
            spans.append(np.column_stack(columns))
        self._spans = np.concatenate(spans)

    def __len__(self) -> int:
        return len(self._spans)

    def stage(self, number: int, folder: Path, copy: bool) -> None:
        """Read shard `number` from `folder` from now on. One process per disk makes the `copy`."""
        target = folder / f"{self.shards[number].sha256}.tar"
        if copy and not target.exists():
            with replacing(target) as partial:
                shutil.copyfile(self._tars[number], partial)
        self._tars[number] = target

    def __getitem__(self, index: int) -> dict[str, bytes]:
        number, offset, size, checksum = self._spans[index].tolist()
        try:
            with self._tars[number].open("rb") as file:
                file.seek(offset)
                span = file.read(size)
        except OSError as error:
            raise _mismatch(self._tars[number], str(error.strerror)) from None
        if zlib.crc32(span) != checksum:
            raise _mismatch(self._tars[number], f"the sample at byte {offset} has changed")
        with tarfile.TarFile(fileobj=io.BytesIO(span)) as members:
            return {
                member.name.partition(".")[2]: span[member.offset_data :][: member.size]
                for member in members
            }


def _mismatch(tar: Path, reason: str) -> UserError:
    return UserError(f"shard {tar} disagrees with its manifest ({reason}): restore or rebuild it")
