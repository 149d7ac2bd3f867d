"""Curation through the command, start-up included, on generated files.

The baseline is what the authors do: decode every image and save it again as PNG, in one process.
It uses OpenCV's encoder, which is several times faster than Pillow's.
Its time grows linearly, so it is measured on a few of the pairs.
"""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import rasterio

from benchmarks.timing import Finished, Row, run_python
from dataset_curation.shards.write import Sample, write_shard

PAIRS = (400, 4000)
MOSAIC_SIDE = 20_000
_BASELINE_PAIRS = 40


def measure_pairs(scratch: Path) -> Iterator[Row]:
    raw, written = scratch / "raw", 0
    for count in PAIRS:
        _write_pairs(raw, range(written, count))
        written = count
        baseline = _baseline_rate(raw, scratch)
        folders = "--rgb", raw / "rgb", "--thermal", raw / "thermal"
        finished, size = _curate(scratch, raw, "pairs", *folders)
        rate = count / finished.seconds
        note = f"{finished.seconds:.1f} s, shards {size:.2f}x the source, baseline {baseline:.1f}/s"
        memory = finished.peak_memory_mb
        yield Row("curate", f"{count} pairs", rate, "pairs/s", memory, rate / baseline, note)


def measure_mosaic(scratch: Path) -> Iterator[Row]:
    raw = scratch / "raw"
    write_maps(raw)
    files = "--rgb", raw / "rgb.tif", "--thermal", raw / "thermal.tif"
    finished, size = _curate(scratch, raw, "orthomosaic", *files)
    rate = MOSAIC_SIDE**2 / 1e6 / finished.seconds
    note = f"{finished.seconds:.0f} s, shards {size:.2f}x the maps"
    yield Row(
        "mosaic", f"{MOSAIC_SIDE} px a side", rate, "Mpx/s", finished.peak_memory_mb, note=note
    )


def _curate(scratch: Path, raw: Path, *words: object) -> tuple[Finished, float]:
    data = scratch / "data"
    finished = run_python("-m", "thermalgen", "curate", *words, "--style", "test", "--out", data)
    made, source = (sum(p.stat().st_size for p in f.rglob("*") if p.is_file()) for f in (data, raw))
    shutil.rmtree(data)
    return finished, made / source


def _texture(random: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Detail at several scales, so that it compresses about as a photograph does."""
    image = random.normal(110, 45, (6, 7, 3)).astype(np.float32)
    for divisor, contrast in ((48, 18), (12, 9), (4, 4)):
        image = cv2.resize(
            image, (width // divisor, height // divisor), interpolation=cv2.INTER_CUBIC
        )
        image += contrast * random.standard_normal((*image.shape[:2], 1), np.float32)
    return cv2.resize(image.clip(1, 250).astype(np.uint8), (width, height))


def _write_pairs(raw: Path, numbers: range) -> None:
    """Distinct pairs like LLVIP's: 1280 x 1024 JPEGs, with the gray thermal in three channels."""

    def write(number: int) -> None:
        rgb = _texture(np.random.default_rng(number), 1024, 1280)
        thermal = cv2.cvtColor(cv2.blur(255 - rgb[..., 1], (5, 5)), cv2.COLOR_GRAY2BGR)
        for side, pixels in (("rgb", rgb), ("thermal", thermal)):
            (raw / side).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(
                str(raw / side / f"{number:06d}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 80]
            )

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, numbers))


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


def write_maps(raw: Path) -> None:
    """Tiled, losslessly compressed GeoTIFFs at 1 m: 8-bit RGB and 16-bit thermal."""
    raw.mkdir()
    side, patch = MOSAIC_SIDE, 2048
    where = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 5_000_000)}
    layout = {"tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 1, **where}
    with (
        rasterio.open(raw / "rgb.tif", "w", "GTiff", side, side, 3, dtype="uint8", **layout) as rgb,
        rasterio.open(
            raw / "thermal.tif", "w", "GTiff", side, side, 1, dtype="uint16", **layout
        ) as heat,
    ):
        for top in range(0, side, patch):
            for left in range(0, side, patch):
                pixels = _texture(np.random.default_rng([top, left]), patch, patch)
                bands = np.moveaxis(pixels[: side - top, : side - left], 2, 0)
                window = ((top, top + bands.shape[1]), (left, left + bands.shape[2]))
                rgb.write(bands, window=window)
                heat.write(7000 + 4 * bands.sum(0, dtype=np.uint16), 1, window=window)
