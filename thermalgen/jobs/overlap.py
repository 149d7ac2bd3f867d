"""Reading and writing files while the model works."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """`items`, none of which is None. A thread makes the next while the last is being used."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


@contextmanager
def behind(work: Callable[..., Any]) -> Iterator[Callable[..., None]]:
    """A `map` of `work` on threads. It returns at once, but first waits for the one before it and
    raises that one's errors, so only one batch is ever held."""
    running: list[Future] = []

    def finish() -> None:
        while running:
            running.pop(0).result()

    with ThreadPoolExecutor(4) as pool:

        def start(*columns: Any) -> None:
            finish()
            running.extend(pool.submit(work, *row) for row in zip(*columns, strict=True))

        yield start
        finish()
