"""Writing one WebDataset tar with its index. The same samples give the same bytes."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataset_curation.files import replacing, sha256_of, write_atomically
from dataset_curation.shards.manifest import Shard


@dataclass(frozen=True)
class Sample:
    """`members` maps an extension such as `rgb.jpg` to bytes. `key` has no dot, where keys end."""

    key: str
    members: dict[str, bytes]
    meta: dict[str, Any]


def index_path(tar: Path) -> Path:
    return tar.with_suffix(".index.json")


def write_shard(folder: Path, path: str, samples: Iterable[Sample]) -> Shard:
    from webdataset import TarWriter

    tar = folder / path
    sizes, metas = [], []
    with replacing(tar) as partial:
        with partial.open("wb") as file, TarWriter(file, encoder=False, mtime=0) as writer:
            for sample in samples:
                start = writer.tarstream.offset
                meta = json.dumps(sample.meta).encode()
                writer.write({"__key__": sample.key, "json": meta, **sample.members})
                sizes.append(writer.tarstream.offset - start)
                metas.append(sample.meta)
        with partial.open("rb") as written:
            checksums = [zlib.crc32(written.read(size)) for size in sizes]
        digest = sha256_of(partial)
    index = json.dumps({"size": sizes, "crc32": checksums, "meta": metas}).encode()
    write_atomically(index_path(tar), index)
    return Shard(
        path=path,
        count=len(sizes),
        bytes=tar.stat().st_size,
        sha256=digest,
        index_sha256=hashlib.sha256(index).hexdigest(),
    )
