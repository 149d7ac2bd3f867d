"""Augmented views of the training pairs, encoded once into shards."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt
from safetensors.numpy import load, save

from dataset_curation.errors import UserError
from dataset_curation.progress import progress_bar
from dataset_curation.schema import Document, Schema
from dataset_curation.shards.manifest import Shard
from dataset_curation.shards.pairs import Pairs
from dataset_curation.shards.read import ShardReader, read_index
from dataset_curation.shards.write import Sample, write_shard
from thermalgen.data.augment import random_view
from thermalgen.data.loader import Batch, load_batches
from thermalgen.data.mix import Draw, Mix
from thermalgen.training.engine import Engine
from thermalgen.training.recipe import Location, PairRecipe

_SHARD_SAMPLES = 512
_ENCODED_TOGETHER = 16
_USES_OF_A_VIEW = 8


class LatentSettings(Schema):
    """`views` of each image has a default by `views_for`, and `dir` is `DATA/latents`."""

    cache: bool = True
    views: PositiveInt | None = None
    dir: Location | None = None

    def views_for(self, pairs: int, epochs: int) -> int:
        """More for a small style, but no more than a run this long repays."""
        return self.views or max(min(16_384 // pairs, epochs // _USES_OF_A_VIEW, 64), 4)


class _Finished(Document):
    """Written beside a shard once it is whole, so that an interrupted encoding resumes."""

    shard: Shard


@dataclass(frozen=True)
class _Part:
    """One shard's worth of one view of a style."""

    pairs: Pairs
    folder: Path
    view: int
    indices: range

    @property
    def marker(self) -> Path:
        return self.folder / f"view{self.view:03d}-{self.indices.start:08d}.json"

    def finished(self) -> Shard | None:
        try:
            shard = _Finished.read(self.marker).shard
            read_index(self.folder, shard)
        except UserError:
            return None
        return shard


class LatentCache:
    """Posterior moments by draw. Epoch `e` uses view `e % views`, and unused views are not made.

    A style's folder is named by a hash of its pairs, the encoders and the augmentation, so runs
    that agree on those share it, and a change to any of them starts a new one.
    """

    def __init__(
        self,
        mix: Mix,
        recipe: PairRecipe,
        settings: LatentSettings,
        engine: Engine,
        encode: Callable[[Batch], Batch],
        encoders_hash: str,
    ) -> None:
        self._recipe, self._engine, self._encode = recipe, engine, encode
        self._sizes = [len(pairs) for pairs in mix.train]
        epochs = mix.order.epochs(recipe.steps * recipe.batch_size)
        self._views = list(map(settings.views_for, self._sizes, epochs))
        data, out = Path(recipe.data).expanduser(), Path(recipe.out).expanduser()
        default = (data if os.access(data, os.W_OK) else out) / "latents"
        root = Path(settings.dir).expanduser() if settings.dir else default

        by_style = []
        for pairs, views, needed in zip(mix.train, self._views, epochs, strict=True):
            content = pairs.fingerprint(), encoders_hash, recipe.size, recipe.augment, engine.bf16
            folder = (
                root / f"{pairs.style}-{hashlib.sha256(repr(content).encode()).hexdigest()[:16]}"
            )
            every = range(len(pairs))
            by_style.append(
                [
                    _Part(pairs, folder, view, every[start : start + _SHARD_SAMPLES])
                    for view in range(min(views, needed))
                    for start in every[::_SHARD_SAMPLES]
                ]
            )
        self._build([part for parts in by_style for part in parts], root)
        self.readers = [
            ShardReader(
                parts[0].folder if parts else root,
                [_Finished.read(part.marker).shard for part in parts],
            )
            for parts in by_style
        ]

    def __getitem__(self, draw: Draw) -> dict[str, np.ndarray]:
        row = draw.epoch % self._views[draw.style] * self._sizes[draw.style] + draw.index
        return load(self.readers[draw.style][row]["safetensors"])

    def _build(self, parts: list[_Part], root: Path) -> None:
        ranks = self._engine.ranks
        numbers = ranks.on_main(lambda: [n for n, part in enumerate(parts) if not part.finished()])
        missing = [parts[number] for number in numbers]
        if not missing:
            return
        total = sum(len(part.indices) for part in missing)
        ranks.say(f"Encoding {total} views into {root}")

        mine = ranks.share(missing)

        def view(key: tuple[int, int]) -> dict[str, np.ndarray]:
            part, index = mine[key[0]], key[1]
            return random_view(
                part.pairs, index, part.view, self._recipe.size, self._recipe.augment
            )

        groups = (
            [(number, index) for index in part.indices[start : start + _ENCODED_TOGETHER]]
            for number, part in enumerate(mine)
            for start in range(0, len(part.indices), _ENCODED_TOGETHER)
        )
        batches = load_batches(view, groups, self._engine.device, self._engine.workers)
        with closing(batches), progress_bar("Encoding", total, show=ranks.is_main) as bar:

            def encoded() -> Iterator[dict[str, np.ndarray]]:
                for batch in batches:
                    with self._engine.autocast():
                        moments = self._encode(batch)
                    arrays = {
                        name: t.to("cpu", torch.float16).numpy() for name, t in moments.items()
                    }
                    bar.update(min(len(batch["rgb"]) * ranks.world, total - bar.n))
                    for row in range(len(batch["rgb"])):
                        yield {
                            name: np.ascontiguousarray(each[row]) for name, each in arrays.items()
                        }

            ranks.in_rounds(missing, partial(_write, encoded()))


def _write(stream: Iterator[dict[str, np.ndarray]], part: _Part) -> None:
    samples = (
        Sample(f"{part.view:03d}-{index:08d}", {"safetensors": save(moments)}, {})
        for index, moments in zip(part.indices, islice(stream, len(part.indices)), strict=True)
    )
    # A name of its own, so that two jobs encoding at once never replace each other's shard.
    name = f"{part.marker.stem}-{uuid.uuid4().hex[:8]}.tar"
    _Finished(shard=write_shard(part.folder, name, samples)).write(part.marker)
