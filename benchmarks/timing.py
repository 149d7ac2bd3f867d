"""Running a command as a user would, and the row that reports on it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Literal, TypeVar

import psutil

Size = Literal["small", "large"]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    """What a benchmark is given. Models and data replace simulated ones."""

    scratch: Path
    size: Size
    landmarker: str | None = None
    faces: Path | None = None
    pairs: Path | None = None
    generator: str | None = None
    keep: Path | None = None

    def pick(self, small: Result, large: Result) -> Result:
        return small if self.size == "small" else large


@dataclass(frozen=True)
class Row:
    """`ratio` is the throughput over the baseline's in the same run. Memory is the host's.

    `matmul_share` is a GPU's rate of work over its measured rate of matrix products.
    """

    case: str
    throughput: float
    unit: str
    peak_memory_mb: float
    ratio: float | None = None
    note: str = ""
    matmul_share: float | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}x"
        share = "" if self.matmul_share is None else f", {self.matmul_share:.0%} of the matmul rate"
        return (
            f"{self.case:28} {self.throughput:10.3f} {self.unit:9} {ratio:>7} "
            f"{self.peak_memory_mb:6.0f} MB  {self.note}{share}"
        )


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_memory_mb: float

    def row(
        self, case: str, count: float, unit: str, baseline: float | None = None, note: str = ""
    ) -> Row:
        """For `count` units of work. `baseline` is a rate."""
        rate, note = count / self.seconds, f"{self.seconds:.3g} s{note and ', ' + note}"
        return Row(case, rate, f"{unit}/s", self.peak_memory_mb, baseline and rate / baseline, note)


def run_here(work: Callable[[], Result]) -> tuple[Finished, Result]:
    """Time a call of the API. The memory is this whole process's, meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        finished = Event()
        peak = pool.submit(_watch_memory, psutil.Process(), finished)
        began = time.perf_counter()
        try:
            result = work()
            seconds = time.perf_counter() - began
        finally:
            finished.set()
        memory = peak.result() or psutil.Process().memory_info().rss
    return Finished(seconds, memory / (1 << 20)), result


def run_python(*arguments: object) -> Finished:
    """Memory is sampled over the command's whole process tree, counting shared pages once."""
    with tempfile.TemporaryFile("w+") as log, ThreadPoolExecutor(1) as pool:
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log)
        finished = Event()
        peak = pool.submit(_watch_memory, psutil.Process(process.pid), finished)
        process.wait()
        seconds = time.perf_counter() - began
        finished.set()
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{process.args!r} failed:\n{log.read()}")
        return Finished(seconds, peak.result() / (1 << 20))


def _watch_memory(root: psutil.Process, finished: Event) -> int:
    peak, pause = 0, 0.02
    while not finished.wait(pause):
        with suppress(psutil.Error):
            usage = [each.memory_full_info() for each in [root, *root.children(recursive=True)]]
            peak = max(peak, sum(getattr(each, "pss", each.rss) for each in usage))
        pause = min(2 * pause, 1.0)
    return peak
