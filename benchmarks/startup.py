"""How long `thermalgen --help` takes."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, run_python


def measure(_scratch: Path) -> Iterator[Row]:
    runs = [run_python("-m", "thermalgen", "--help") for _ in range(9)]
    median = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
    note = f"median {median.seconds:.3f} s"
    yield Row("startup", "--help", 1 / median.seconds, "calls/s", median.peak_memory_mb, note=note)
