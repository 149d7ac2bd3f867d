"""`thermalgen map` on a large raster. A tiny model and one step leave mostly the plumbing."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.curate import MOSAIC_SIDE, write_maps
from benchmarks.timing import Row, run_python
from dataset_curation.curate import curate_pairs
from thermalgen.demo.scenes import write_scenes


def measure(scratch: Path) -> Iterator[Row]:
    write_scenes(scratch, "day", 8, seed=0)
    curate_pairs(scratch / "rgb", scratch / "thermal", "day", scratch / "data", "train", map)
    command, run = ("-m", "thermalgen"), scratch / "run"
    run_python(*command, "train", "sit", "tiny", f"data={scratch / 'data'}", f"out={run}")
    write_maps(scratch / "maps")
    options = "--style", "day", "--steps", 1, "--out", scratch / "out.tif"
    finished = run_python(*command, "map", run, scratch / "maps/rgb.tif", *options)
    rate, note = MOSAIC_SIDE**2 / 1e6 / finished.seconds, f"{finished.seconds:.0f} s"
    yield Row("map", f"{MOSAIC_SIDE} px a side", rate, "Mpx/s", finished.peak_memory_mb, note=note)
