"""A learner whose optimizer state, gradients or weights DeepSpeed splits over the ranks.

The only module that imports DeepSpeed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from deepspeed import utils as fragments
from deepspeed import zero
from torch import Tensor, nn

from thermalgen.training.engine import Engine

_MOMENTS = ("exp_avg", "exp_avg_sq")
_GATHERED_TOGETHER = 32


def zero_settings(engine: Engine, clip: float | None) -> dict[str, Any]:
    """DeepSpeed's settings, derived from the recipe so that no second file can disagree."""
    return {
        "train_micro_batch_size_per_gpu": engine.micro_batch_size,
        "gradient_accumulation_steps": engine.accumulation,
        "gradient_clipping": clip or 0.0,
        # Its `bf16` section would round the weights themselves. This keeps them, and the
        # gradients that it reduces, in float32.
        "torch_autocast": {
            "enabled": engine.bf16,
            "dtype": "bfloat16",
            "lower_precision_safe_modules": [],
        },
    }


class ZeroLearner:
    def __init__(
        self, wrapped: Any, adamw: torch.optim.Optimizer, stage: int, engine: Engine
    ) -> None:
        self.forward: Callable[..., Any] = wrapped
        self._wrapped, self._adamw, self._stage, self._engine = wrapped, adamw, stage, engine
        self._parameters = {n: p for n, p in wrapped.module.named_parameters() if p.requires_grad}
        self._start_optimizer()

    def _start_optimizer(self) -> None:
        """Create AdamW's state now. It would appear at the first step, too late to restore."""
        sharded = self._wrapped.optimizer
        if self._stage == 3:
            partitions = sharded.fp32_partitioned_groups_flat
        else:
            partitions = sharded.single_partition_of_fp32_groups
        for partition in partitions:
            step = torch.zeros((), device=partition.device if self._engine.fused else "cpu")
            moments = {key: torch.zeros_like(partition) for key in _MOMENTS}
            self._adamw.state[partition] = {"step": step, **moments}
        if self._stage < 3:
            sharded._lazy_init_hp_params_optimizer_state()

    def micro_batch(self, last: bool) -> AbstractContextManager:
        self._wrapped.set_gradient_accumulation_boundary(last)
        return nullcontext()

    def backward(self, loss: Tensor) -> None:
        self._wrapped.backward(loss)

    def step(self, rate: float) -> Tensor:
        self._adamw.param_groups[0]["lr"] = rate
        self._wrapped.step()
        applied = self._wrapped.was_step_applied()
        norm = self._wrapped.get_global_grad_norm() if applied else torch.nan
        return torch.as_tensor(norm, dtype=torch.float32, device=self._engine.device)

    def whole_parameters(self) -> Iterator[Sequence[nn.Parameter]]:
        parameters = list(self._parameters.values())
        for start in range(0, len(parameters), _GATHERED_TOGETHER):
            group = parameters[start : start + _GATHERED_TOGETHER]
            with zero.GatheredParameters(group, enabled=self._stage == 3):
                yield group

    def optimizer_state(self) -> dict[str, Tensor]:
        step = next(iter(self._adamw.state.values()))["step"]
        state = {}
        for name, parameter in self._parameters.items():
            for key in _MOMENTS:
                whole = fragments.safe_get_full_optimizer_state(parameter, key)
                if self._engine.ranks.is_main:
                    state[f"{name}/{key}"] = whole.to("cpu", copy=True)
            state[f"{name}/step"] = step.clone()
        return state

    def load_optimizer_state(self, state: Mapping[str, Tensor]) -> None:
        if not state:
            return
        ranks = self._engine.ranks
        for each in self._adamw.state.values():
            each["step"].copy_(state[f"{next(iter(self._parameters))}/step"])
        for name, parameter in self._parameters.items():
            for key in _MOMENTS:
                whole = state[f"{name}/{key}"]
                if self._stage < 3:
                    fragments.safe_set_full_optimizer_state(parameter, whole, key)
                    continue
                # That call fails under ZeRO-3 when the ranks do not divide the parameter.
                padded = nn.functional.pad(whole.flatten(), (0, -whole.numel() % ranks.world))
                part = padded.chunk(ranks.world)[ranks.rank]
                fragments.safe_set_local_optimizer_state(parameter, part, key)
