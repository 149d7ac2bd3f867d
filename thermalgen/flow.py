"""The flow between noise and data (ThermalGen, section 3.1). This module knows no network.

Time runs from noise at t = 0 to data at t = 1, as in the published weights. The paper's
equations run the other way.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torchdiffeq import odeint

from dataset_curation.errors import UserError

# (state (B, C, H, W), time (B,)) -> velocity (B, C, H, W)
Velocity = Callable[[Tensor, Tensor], Tensor]

# Our names for torchdiffeq's methods.
SOLVERS = {"euler": "euler", "heun": "heun2", "midpoint": "midpoint", "dopri5": "dopri5"}
ADAPTIVE_SOLVERS = frozenset({"dopri5"})
# A distilled model crosses the path in one to this many Euler steps.
MOST_JUMPS = 4


def flow_loss(velocity: Velocity, data: Tensor, noise: Tensor, time: Tensor) -> Tensor:
    """Eq. 4 on the straight path of Eq. 1, whose velocity is `data - noise`."""
    state = torch.lerp(noise, data, time[:, None, None, None])
    return torch.nn.functional.mse_loss(velocity(state, time).float(), data - noise)


def shift_time(uniform: float, shift: float) -> float:
    """Divide the odds of a uniform time by `shift`. Above 1, training dwells near the noise,
    where the condition is all there is to go on."""
    return uniform / (uniform + shift * (1 - uniform))


def guide(styled: Tensor, unconditional: Tensor, scale: float | Tensor) -> Tensor:
    """Classifier-free guidance: scale 0 is unconditional, 1 is the style, more exaggerates it."""
    return unconditional + scale * (styled - unconditional)


def check_solver(solver: str, steps: int) -> None:
    if solver not in SOLVERS:
        raise UserError(f"unknown solver '{solver}'; known: {', '.join(SOLVERS)}")
    if steps < 1:
        raise UserError(f"sampling needs at least 1 step, not {steps}")


def integrate(velocity: Velocity, noise: Tensor, solver: str, steps: int) -> Tensor:
    """Solve Eq. 2 from `noise` to data in `steps` equal steps. dopri5 chooses its own steps."""
    return trajectory(velocity, noise, solver, steps)[-1]


def trajectory(velocity: Velocity, noise: Tensor, solver: str, steps: int) -> Tensor:
    """Likewise, giving the state before the first step and after each."""
    check_solver(solver, steps)
    times = torch.linspace(0, 1, 2 if solver in ADAPTIVE_SOLVERS else steps + 1)
    return odeint(
        lambda time, state: velocity(state, time.expand(len(state))),
        noise,
        times.to(noise.device),
        method=SOLVERS[solver],
        atol=1e-6,
        rtol=1e-3,
    )
