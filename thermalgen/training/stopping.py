"""Requests to save and stop: Ctrl-C, a scheduler's signal, or a file that appears."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# `accelerate launch` dies of the signals that it does not know, so the SLURM script asks by file.
STOP_FILE_VARIABLE = "THERMALGEN_STOP_FILE"
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0
        self._file = os.environ.get(STOP_FILE_VARIABLE)

    def file_appeared(self) -> bool:
        return self._file is not None and Path(self._file).exists()

    def acknowledge(self) -> None:
        """Tell the file's maker that the run stopped early, and has to be started again."""
        if self._file is not None and self.file_appeared():
            Path(self._file).write_text("stopped\n")

    def receive(self, number: int, _frame: object) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number


@contextmanager
def listening_for_stop() -> Iterator[StopRequest]:
    """Note signals for the loop to act on between steps. A second Ctrl-C stops at once."""
    request = StopRequest()
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request.receive) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
