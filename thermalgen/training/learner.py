"""One network with its optimizers, in one process or replicated on every rank."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from thermalgen.training.engine import Engine


class Learner(Protocol):
    """State is by parameter name and whole, so any backend resumes any other's checkpoint."""

    forward: Callable[..., Any]

    def micro_batch(self, last: bool) -> AbstractContextManager:
        """Surrounds one forward and backward pass. `last` is true for the step's final one."""

    def backward(self, loss: Tensor) -> None: ...

    def step(self, rate: float) -> Tensor:
        """Update the weights and return the gradient's norm. If that is not finite, skip."""

    def whole_parameters(self) -> Iterator[Sequence[nn.Parameter]]:
        """The trained parameters in groups, each of which is whole until the next is asked for."""

    def optimizer_state(self) -> dict[str, Tensor]:
        """Tensors named `parameter/key`. Every rank calls this, and the first gets them all."""

    def load_optimizer_state(self, state: Mapping[str, Tensor]) -> None: ...


class ReplicatedLearner:
    """`forward` is `network` or its DDP wrapper. Without DDP, `step` averages the gradients."""

    def __init__(
        self,
        network: nn.Module,
        forward: nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
        clip: float | None,
        engine: Engine,
    ) -> None:
        self.forward: Callable[..., Any] = forward
        self._ddp = forward if isinstance(forward, DistributedDataParallel) else None
        self._names: dict[Any, str] = {
            p: name for name, p in network.named_parameters() if p.requires_grad
        }
        self._optimizers, self._clip, self._engine = optimizers, clip, engine

    def micro_batch(self, last: bool) -> AbstractContextManager:
        return nullcontext() if last or self._ddp is None else self._ddp.no_sync()

    def backward(self, loss: Tensor) -> None:
        (loss / self._engine.accumulation).backward()

    def step(self, rate: float, partner_norm: Tensor | None = None) -> Tensor:
        """A `partner_norm` that is not finite makes this network skip its step as well."""
        gradients = [p.grad for p in self._names if p.grad is not None]
        if self._ddp is None and self._engine.ranks.world > 1:
            for gradient in gradients:
                dist.all_reduce(gradient)
            torch._foreach_div_(gradients, self._engine.ranks.world)
        norm = nn.utils.get_total_norm(gradients)
        if self._clip is not None:
            nn.utils.clip_grads_with_norm_(self._names, self._clip, norm)
        finite = (norm if partner_norm is None else norm + partner_norm).isfinite()
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = rate
            if self._engine.fused:
                # The flag that gradient scalers use: the device skips, and the host need not wait.
                optimizer.found_inf = (~finite).float()  # type: ignore[attr-defined]
            if self._engine.fused or finite:
                optimizer.step()
            optimizer.zero_grad()
        return norm

    def whole_parameters(self) -> Iterator[Sequence[nn.Parameter]]:
        yield list(self._names)

    def optimizer_state(self) -> dict[str, Tensor]:
        return {
            f"{self._names[parameter]}/{key}": tensor
            for optimizer in self._optimizers
            for parameter, state in optimizer.state.items()
            for key, tensor in state.items()
        }

    def load_optimizer_state(self, state: Mapping[str, Tensor]) -> None:
        by_name: dict[str, dict[str, Tensor]] = {}
        for path, tensor in state.items():
            name, _, key = path.partition("/")
            by_name.setdefault(name, {})[key] = tensor
        for optimizer in self._optimizers:
            stored = optimizer.state_dict()
            for number, parameter in enumerate(optimizer.param_groups[0]["params"]):
                # Fused kernels need each moment laid out in memory as its parameter is.
                stored["state"][number] = {
                    key: torch.empty_like(parameter).copy_(tensor)
                    if tensor.ndim
                    else tensor.clone()
                    for key, tensor in by_name.get(self._names[parameter], {}).items()
                }
            stored["state"] = {number: each for number, each in stored["state"].items() if each}
            optimizer.load_state_dict(stored)
