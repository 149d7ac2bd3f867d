"""Running one function over many items on Ray. The only module that imports it."""

import logging
import os
import secrets
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from dataset_curation.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Results in the order of the items. The built-in `map` is one, and runs in this process.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def ray_mapper(address: str | None = None, gpus: int = 0) -> Iterator[Mapper]:
    """Yield a `map` that runs on the Ray cluster at `address`, or on an embedded one.

    Ray starts at the first use, so a call that fails its checks does not wait for it. An
    embedded one is given `gpus` of this machine's. If that is not 0, each call takes a GPU
    wherever the cluster has any.
    """
    with ExitStack() as stack:
        started = False

        def mapper(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
            nonlocal started
            if not started:
                stack.enter_context(_joined(address) if address else _embedded(gpus))
                started = True
            return _map(function, items, gpus > 0)

        yield mapper


def _map(function: Callable[[Item], Result], items: Iterable[Item], gpu: bool) -> Iterator[Result]:
    import ray

    gpu = gpu and "GPU" in ray.cluster_resources()
    # Ray would otherwise start a new worker for each call that used a GPU.
    task = ray.remote(num_gpus=int(gpu), max_calls=0)(_call)
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(task.remote(function, item))
            # A cluster's workers may join later, and until then Ray lists no CPU at all.
            if len(pending) >= 4 * ray.cluster_resources().get("CPU", 1):
                yield ray.get(pending.popleft())
        while pending:
            yield ray.get(pending.popleft())
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError | OSError):
            raise error.cause from None
        raise
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
        raise UserError(
            "a worker died each time that it was tried, most often for lack of memory: "
            "give the job more memory or fewer cores, and run it again"
        ) from None


def _call(function: Callable[[Item], Result], item: Item) -> Result:
    return function(item)


@contextmanager
def _embedded(gpus: int) -> Iterator[None]:
    """A private Ray on loopback that contacts no other host.

    Turning usage statistics off is not enough. Ray still reports that they are off, asks the
    clouds' metadata addresses unless `~/ray_bootstrap_config.yaml` exists, and looks up its
    outward address unless clustering is off. So its processes get a home folder of their own.
    """
    # Ray's sockets live here, and a socket's path may not exceed about 100 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Left to make its own token, Ray announces that on the terminal.
        Path(home, ".ray").mkdir(mode=0o700)
        Path(home, ".ray", "auth_token").touch(mode=0o600)
        Path(home, ".ray", "auth_token").write_text(_token())
        private = {
            "HOME": home,
            "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with patch.dict(os.environ, private):
            import ray

            if ray.is_initialized():
                raise UserError("Ray is already running in this process: pass its address, 'auto'")
            # Ray read this setting when it was imported, which may have been before now.
            with patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False):
                ray.init(
                    address="local",
                    num_cpus=usable_cores(),
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=200 << 20,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=home,
                )
        try:
            yield
        finally:
            ray.shutdown()


@cache
def _token() -> str:
    """One for the process, since Ray remembers the first that it reads."""
    return secrets.token_hex(32)


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UserError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def usable_cores() -> int:
    """The cores that this job may use: under SLURM or in a container, not all the machine's."""
    from joblib import cpu_count

    return cpu_count()
