"""What the pairs and the single images of a curated folder have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from natsort import index_natsorted

from dataset_curation.shards.manifest import Kind, Manifest
from dataset_curation.shards.read import ShardReader, read_index
from dataset_curation.splits import Split, evenly_spaced


class Samples(ABC):
    """One split of one style, or a part of it."""

    def _open(
        self, folder: Path, style: str, split: Split, kinds: Sequence[Kind]
    ) -> tuple[list[dict[str, Any]], list[int]]:
        """The JSON of each of the reader's rows, and those rows in recording order."""
        self.style, self.described = style, Manifest.of(folder).style(style, kinds)
        shards = self.described.splits.get(split, [])
        indexes = [read_index(folder, shard) for shard in shards]
        self.reader = ShardReader(folder, shards, indexes)
        metas = [meta for index in indexes for meta in index["meta"]]
        # Two recordings may use the same file names, so each call's samples stay together.
        return metas, index_natsorted(metas, key=lambda meta: (meta["call"], meta["name"]))

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def subset(self, indices: Sequence[int]) -> Self: ...

    def spread(self, most: int) -> Self:
        """At most `most` of these, evenly spaced."""
        return self.subset(evenly_spaced(len(self), most))
