"""Running a command as a user would, and the row that reports on it."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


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
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{process.args!r} failed:\n{log.read()}")
    # macOS counts bytes, and Linux kilobytes.
    return Finished(seconds, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)))
