"""Curation through the command, start-up included, on generated files.

The baseline is what the authors do: decode every image and save it again as PNG, in one process.
It uses OpenCV's encoder, which is several times faster than Pillow's.
Its time grows linearly, so it is measured on a few of the pairs.
"""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import cv2

from benchmarks.inputs import MAP_SIDES, write_maps, write_pairs
from benchmarks.timing import Finished, Job, Row, run_python
from dataset_curation.shards.write import Sample, write_shard

_BASELINE_PAIRS = 40


def measure_pairs(job: Job) -> Iterator[Row]:
    raw, count = job.scratch / "raw", job.pick(400, 4000)
    write_pairs(raw, count)
    baseline = _baseline_rate(raw, job.scratch)
    finished, size = _curate(
        job.scratch, raw, "pairs", "--rgb", raw / "rgb", "--thermal", raw / "thermal"
    )
    note = f"shards {size:.2f}x the source, baseline {baseline:.1f}/s"
    yield finished.row(f"{count} pairs", count, "pairs", baseline, note)


def measure_mosaic(job: Job) -> Iterator[Row]:
    raw, side = job.scratch / "raw", job.pick(*MAP_SIDES)
    write_maps(raw, side)
    files = "--rgb", raw / "rgb.tif", "--thermal", raw / "thermal.tif"
    finished, size = _curate(job.scratch, raw, "orthomosaic", *files)
    yield finished.row(
        f"{side} px a side", side**2 / 1e6, "Mpx", note=f"shards {size:.2f}x the maps"
    )


def _curate(scratch: Path, raw: Path, *words: object) -> tuple[Finished, float]:
    data = scratch / "data"
    finished = run_python("-m", "thermalgen", "curate", *words, "--style", "test", "--out", data)
    made, source = (sum(p.stat().st_size for p in f.rglob("*") if p.is_file()) for f in (data, raw))
    shutil.rmtree(data)
    return finished, made / source


def _baseline_rate(raw: Path, scratch: Path) -> float:
    def png(path: Path) -> bytes:
        return cv2.imencode(".png", cv2.imread(str(path)))[1].tobytes()

    def samples(count: int) -> Iterator[Sample]:
        for path in sorted((raw / "rgb").iterdir())[:count]:
            sides = {"color.png": png(path), "thermal.png": png(raw / "thermal" / path.name)}
            yield Sample(path.stem, sides, {})

    write_shard(scratch, "baseline.tar", samples(1))  # Imports are not counted against it.
    began = time.perf_counter()
    write_shard(scratch, "baseline.tar", samples(_BASELINE_PAIRS))
    return _BASELINE_PAIRS / (time.perf_counter() - began)
