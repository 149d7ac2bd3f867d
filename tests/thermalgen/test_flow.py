import math

import pytest
import torch

from thermalgen.flow import flow_loss, guide, integrate, shift_time

ONES = torch.ones(2, 1, 2, 2)


def growth(state, _time):
    return state


@pytest.mark.parametrize(
    ("solver", "expected"),
    [
        ("euler", 1.25**4),
        ("heun", (1.25 + 0.25**2 / 2) ** 4),
        ("midpoint", (1.25 + 0.25**2 / 2) ** 4),
        ("dopri5", math.e),
    ],
)
def test_solvers_on_exponential_growth(solver, expected):
    torch.testing.assert_close(
        integrate(growth, ONES, solver, 4), ONES * expected, atol=2e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("solver", "expected"), [("euler", [0, 0.5]), ("midpoint", [0, 0.25, 0.5, 0.75])]
)
def test_steps_start_at_noise(solver, expected):
    seen = []
    integrate(lambda state, time: seen.append(time[0].item()) or state, ONES, solver, 2)
    assert seen == pytest.approx(expected)


def test_the_exact_velocity_of_one_image_has_no_loss_and_reaches_it():
    data, noise = torch.randn(2, 3, 2, 4, 4, generator=torch.Generator().manual_seed(0))

    def exact(state, time):
        return (data - state) / (1 - time[:, None, None, None])

    assert flow_loss(exact, data, noise, torch.tensor([0.0, 0.3, 0.9])) < 1e-10
    torch.testing.assert_close(integrate(exact, noise, "euler", 5), data)


def test_shifting_time_divides_its_odds():
    assert [shift_time(time, 3) for time in (0, 0.5, 0.75, 1)] == [0, 0.25, 0.5, 1]
    assert shift_time(0.3, 1) == 0.3


def test_guidance():
    assert [guide(3 * ONES, ONES, scale).mean() for scale in (0, 1, 4)] == [1, 3, 9]
