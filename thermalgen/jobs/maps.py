"""Translating a map of any size, chunk by chunk, resumably and on any number of ranks.

All chunks share one lattice of windows and one field of noise, and each is solved with a margin
of its neighbours' ground. So two chunks arrive at the same picture along their common border.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dataset_curation.errors import UserError
from dataset_curation.files import replacing
from dataset_curation.mosaics.opening import opened
from dataset_curation.progress import progress_bar
from thermalgen.conditioning import shares_of
from thermalgen.jobs.map_source import MapSource
from thermalgen.jobs.map_writing import write_map
from thermalgen.jobs.pictures import MARK, Rendering
from thermalgen.jobs.resuming import resumable
from thermalgen.jobs.translator import Translator
from thermalgen.ranks import Ranks
from thermalgen.sampler import window_step

_CHUNK_PIXELS, _CHUNK_WINDOWS = 1024, 12
_MARGIN_WINDOWS = 2
_NOISE_PIXELS = 512
Chunk = tuple[range, range]


class MapJob:
    """`held` keeps the input open and the work folder locked until `finish` is done."""

    def __init__(
        self,
        translator: Translator,
        source: Path,
        out: Path,
        held: ExitStack,
        bands: Sequence[int] = (),
        resolution: float | None = None,
    ) -> None:
        """`translator` must tile. `resolution` is metres per working pixel."""
        self._translator, self._out, self._held = translator, out, held
        model = translator.pipe.model
        raster = held.enter_context(opened(source))
        _check_target(source, out)
        known = [
            model.styles[name].resolution for name in shares_of(model, translator.sampling.style)
        ]
        trained = next((each for each in known if each), None)
        self._source = MapSource(raster, bands, trained, resolution)
        self._parts = out.with_name(f"{out.name}.parts")
        self._step = window_step(model)
        side = self._step * max(_CHUNK_PIXELS // self._step, _CHUNK_WINDOWS)
        spans = [[range(n)[at : at + side] for at in range(0, n, side)] for n in self._source.shape]
        self._chunks: list[Chunk] = list(product(*spans))  # type: ignore[arg-type]
        self._settings = translator.facts() | {
            "input": [source.stat().st_size, source.stat().st_mtime_ns],
            "bands": self._source.bands,
            "resolution": self._source.shape,
            "chunk": side,
        }

    def generate(self, ranks: Ranks) -> None:
        """Every rank calls this. Chunks that an earlier run finished are kept."""

        def start() -> list[Chunk]:
            self._held.enter_context(resumable(self._parts, self._settings))
            return [chunk for chunk in self._chunks if not self._path(chunk).exists()]

        missing, total = ranks.on_main(start), len(self._chunks)
        if len(missing) < total:
            ranks.say(f"Resuming: {total - len(missing)} of {total} chunks are done")
        done = total - len(missing)
        with progress_bar("Mapping", total, done=done, unit="chunk", show=ranks.is_main) as bar:
            ranks.in_rounds(missing, self._generate, bar.update)

    def finish(self, rendering: Rendering) -> None:
        """One rank calls this, when the others need no longer wait for it."""

        def chunks() -> Iterator[tuple[int, int, np.ndarray]]:
            for chunk in self._chunks:
                if (levels := np.load(self._path(chunk))).size:
                    yield chunk[0].start, chunk[1].start, levels

        facts = self._translator.facts()
        write_map(self._source, chunks(), self._parts, self._out, rendering, facts)
        shutil.rmtree(self._parts, ignore_errors=True)

    def _generate(self, chunk: Chunk) -> None:
        size, step = self._translator.pipe.model.size, self._step
        before = _MARGIN_WINDOWS * step
        after = before - step + size
        rows, columns = (
            range(max(span.start - before, 0), min(span.stop + after, side))
            for span, side in zip(chunk, self._source.shape, strict=True)
        )
        core = tuple(
            slice(span.start - wider.start, span.stop - wider.start)
            for span, wider in zip(chunk, (rows, columns), strict=True)
        )
        rgb, valid = self._source.read(rows, columns)
        levels = np.empty(0, np.uint16)
        if valid[core].any():
            (thermal,) = self._translator([rgb], self._noise(rows, columns)[None])
            levels = Rendering(bits=16).pixels(thermal[core])
        with replacing(self._path(chunk)) as file, file.open("wb") as stream:
            np.save(stream, levels)

    def _noise(self, rows: range, columns: range) -> torch.Tensor:
        """This part of a field that is drawn square by square, each from its own place."""
        pipe, seed = self._translator.pipe, self._translator.seed
        factor = pipe.model.thermal.factor
        side = _NOISE_PIXELS // factor * factor
        sizes = pipe.working_size(len(rows), len(columns), tile=True)
        spans = [(span.start, size) for span, size in zip((rows, columns), sizes, strict=True)]
        ys, xs = (range(start // side, (start + size - 1) // side + 1) for start, size in spans)
        square = partial(pipe.noise, seed, height=side, width=side)
        field = torch.cat([torch.cat([square(f"map {y} {x}") for x in xs], 2) for y in ys], 1)
        for axis, (start, size) in enumerate(spans, 1):
            field = field.narrow(axis, start % side // factor, size // factor)
        return field

    def _path(self, chunk: Chunk) -> Path:
        return self._parts / f"{chunk[0].start}-{chunk[1].start}.npy"


def _check_target(source: Path, out: Path) -> None:
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise UserError(f"the output is a GeoTIFF, so {out} should end in .tif")
    if not out.exists():
        return
    tags: dict[str, Any] = {}
    if not out.samefile(source):
        with opened(out) as earlier:
            tags = earlier.tags()
    if MARK not in tags:
        raise UserError(f"{out} exists and is not an earlier output: choose another name")
