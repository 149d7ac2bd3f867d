"""Writing one WebDataset tar with its index. The same samples give the same bytes."""

import hashlib
import json
import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dataset_curation.files import sha256_of
from dataset_curation.mosaics.tiles import tiles_of
from dataset_curation.shards.manifest import Shard
from dataset_curation.storage import store, storing


@dataclass(frozen=True)
class Sample:
    """`members` maps an extension such as `rgb.jpg` to bytes. `key` has no dot, where keys end."""

    key: str
    members: dict[str, bytes]
    meta: dict[str, Any]


def index_path(tar: Path) -> Path:
    return tar.with_suffix(".index.json")


def write_shard(folder: Path, path: str, samples: Iterable[Sample]) -> Shard:
    tar = folder / path
    sizes, metas = [], []
    with storing(tar) as partial:
        with partial.open("wb") as file, _tar_writer()(file, encoder=False, mtime=0) as writer:
            for sample in samples:
                start = writer.tarstream.offset
                meta = json.dumps(sample.meta).encode()
                writer.write({"__key__": sample.key, "json": meta, **sample.members})
                sizes.append(writer.tarstream.offset - start)
                metas.append(sample.meta)
        with partial.open("rb") as written:
            checksums = [zlib.crc32(written.read(size)) for size in sizes]
        digest, length = sha256_of(partial), partial.stat().st_size
    index = json.dumps({"size": sizes, "crc32": checksums, "meta": metas}).encode()
    store(index_path(tar), index)
    return Shard(
        path=path,
        count=len(sizes),
        pairs=sum(len(tiles_of(meta)) for meta in metas),
        bytes=length,
        sha256=digest,
        index_sha256=hashlib.sha256(index).hexdigest(),
    )


@cache
def _tar_writer() -> Any:
    """webdataset's writer. The package imports torch if it can, which would cost each curation
    worker two seconds and half a gigabyte, so torch is hidden from it. That copy is then
    forgotten, and anyone who imports webdataset later gets the whole of it."""
    hide = "torch" not in sys.modules
    if hide:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        from webdataset import TarWriter
    finally:
        for name in list(sys.modules) if hide else ():
            if name.partition(".")[0] in ("torch", "webdataset"):
                del sys.modules[name]
    return TarWriter
