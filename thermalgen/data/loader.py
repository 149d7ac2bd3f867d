"""Assembling batches ahead of their use, in worker processes."""

import signal
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from dataset_curation.errors import UserError

Key = TypeVar("Key")
Batch = dict[str, torch.Tensor]


def load_batches(
    example: Callable[[Key], Mapping[str, Any]],
    groups: Iterable[Sequence[Key]],
    device: torch.device,
    workers: int,
) -> Generator[Batch, None, None]:
    """For each group of keys, in order, its examples stacked and moved to `device`."""
    loader = DataLoader(
        _Batches(example),
        sampler=groups,
        batch_size=None,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=_leave_signals_to_parent,
        # Forked workers share the datasets, where others would need them pickled.
        multiprocessing_context="fork" if workers else None,
    )
    batches = iter(loader)
    try:
        for batch in batches:
            if isinstance(batch, UserError):
                raise batch
            yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
    finally:
        if workers:  # They ignore the SIGTERM that would end them when Python exits.
            batches._shutdown_workers()  # type: ignore[attr-defined]


class _Batches(Dataset, Generic[Key]):
    def __init__(self, example: Callable[[Key], Mapping[str, Any]]) -> None:
        self._example = example

    def __getitem__(self, keys: Sequence[Key]) -> dict[str, np.ndarray] | UserError:
        try:
            examples = [self._example(key) for key in keys]
        except UserError as error:
            return error  # Raised in a worker, it would arrive wrapped in a traceback.
        return {name: np.stack([each[name] for each in examples]) for name in examples[0]}


def _leave_signals_to_parent(_worker: int) -> None:
    """A terminal and SLURM signal every process, and the parent needs its workers to stop well."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
