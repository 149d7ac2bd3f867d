"""Running a command as a user would, and the row that reports on it."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

import psutil


@dataclass(frozen=True)
class Row:
    """`ratio` is the throughput over the baseline's in the same run. Memory is the host's."""

    name: str
    case: str
    throughput: float
    unit: str
    peak_memory_mb: float
    ratio: float | None = None
    note: str = ""

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}x"
        return (
            f"{self.name:10} {self.case:22} {self.throughput:9.3f} {self.unit:8} {ratio:>7} "
            f"{self.peak_memory_mb:7.0f} MB  {self.note}"
        )


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_memory_mb: float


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
