"""Optimizers, and the moving average of the weights."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from thermalgen.hardware import has_fast_bf16
from thermalgen.training.recipe import OptimizerSettings


def build_optimizers(
    network: nn.Module, blocks: Sequence[nn.Module], settings: OptimizerSettings, fused: bool
) -> list[torch.optim.Optimizer]:
    """AdamW, followed by Muon if the settings give it any parameters."""
    inside = [pair for block in blocks for pair in block.named_parameters()]
    matrices = [
        parameter
        for name, parameter in (inside if settings.name == "muon" else [])
        # The gates start at zero and are to open gradually.
        if parameter.requires_grad and parameter.ndim > 1 and "modulation" not in name
    ]
    taken = set(matrices)
    rest = [p for p in network.parameters() if p.requires_grad and p not in taken]
    speed: dict[str, Any] = {"fused": True} if fused else {}
    adamw = torch.optim.AdamW(
        rest, settings.lr, settings.betas, weight_decay=settings.weight_decay, **speed
    )
    return [adamw, Muon(matrices, settings.lr, settings.weight_decay)] if matrices else [adamw]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with each matrix's update orthogonalized, at AdamW's size of step.

    `torch.optim.Muon` works matrix by matrix and always in bfloat16, which most CPUs emulate ten
    times slower. This one batches equal shapes, and honours `found_inf` as fused AdamW does.
    """

    MOMENTUM = 0.95

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.found_inf = torch.zeros(())

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike = defaultdict(list)
        for parameter in group["params"]:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
            alike[parameter.shape].append(parameter)
        for matrices in alike.values():
            taken = 1 - self.found_inf.to(matrices[0].device)
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            gradient = torch.stack([matrix.grad for matrix in matrices]).nan_to_num(0, 0, 0)
            momentum = torch.stack(momenta).lerp_(gradient, (1 - self.MOMENTUM) * taken)
            torch._foreach_copy_(momenta, list(momentum))
            direction = _orthogonalize(gradient.lerp_(momentum, self.MOMENTUM).flatten(2))
            update = direction.reshape(momentum.shape) * 0.2 * max(direction.shape[1:]) ** 0.5
            if group["weight_decay"]:
                update += group["weight_decay"] * torch.stack(matrices)
            torch._foreach_sub_(matrices, list(update * taken), alpha=group["lr"])


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of (N, rows, columns) towards 1 by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if has_fast_bf16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.float()


def batch_statistics(network: nn.Module) -> dict[str, Tensor]:
    """What batch normalization learns without gradients."""
    ours = ("running_mean", "running_var")
    return {name: buffer for name, buffer in network.named_buffers() if name.endswith(ours)}


class Average:
    """An exponential moving average of a network, in float32.

    Its decay rises with the step count. At a fixed 0.9999 it would still be 82% initial weights
    after 2,000 steps.
    """

    def __init__(self, network: nn.Module, decay: float, fused: bool) -> None:
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._decay, self._fused = decay, fused
        self._averaged = dict(zip(network.parameters(), self.network.parameters(), strict=True))
        self._source, self._has_statistics = network, bool(batch_statistics(network))

    @torch.no_grad()
    def update(self, parameters: Sequence[nn.Parameter], step: int) -> None:
        """Take in `parameters` as they are after update number `step`, counted from 0."""
        self._move([self._averaged[parameter] for parameter in parameters], [*parameters], step)

    @torch.no_grad()
    def update_statistics(self, step: int) -> None:
        """Likewise the batch statistics. Those that a skipped step spoilt are put back."""
        if self._has_statistics:
            means, latest = ([*batch_statistics(n).values()] for n in (self.network, self._source))
            now = torch.cat(latest)
            sound = torch.where(now.isfinite(), now, torch.cat(means))
            torch._foreach_copy_(latest, sound.split([len(each) for each in latest]))
            self._move(means, latest, step)

    def _move(self, means: list[Tensor], latest: list[Tensor], step: int) -> None:
        weight = 1 - min(self._decay, step / (step + 9))
        if self._fused:
            torch._foreach_lerp_(means, latest, weight)
        else:
            for mean, tensor in zip(means, latest, strict=True):
                mean.lerp_(tensor, weight)
