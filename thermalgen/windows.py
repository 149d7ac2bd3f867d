"""Applying a network that knows one size to a larger canvas, through overlapping windows."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Windows:
    """Windows of `size` cells, `step` apart, with the last of a row drawn back to fit."""

    size: int
    step: int
    together: int

    def blend(
        self, function: Callable[..., Tensor], *canvases: Tensor, cell: int = 1, out_cell: int = 1
    ) -> Tensor:
        """`function` of each window of the (1, C, H, W) `canvases`, faded into its neighbours'.

        A cell is `cell` pixels wide in the canvases, and `out_cell` in the result.
        """
        device = canvases[0].device
        grid = [side // cell for side in canvases[0].shape[2:]]
        sides = [min(side, self.size) for side in grid]
        starts = [
            torch.tensor([*range(0, side - size, self.step), side - size], device=device)
            for side, size in zip(grid, sides, strict=True)
        ]
        fades = [_fade(size * out_cell, device) for size in sides]
        weight = torch.outer(*fades)
        views = [
            c[0].unfold(1, sides[0] * cell, cell).unfold(2, sides[1] * cell, cell) for c in canvases
        ]
        width = grid[1] * out_cell
        rows, columns = (torch.arange(len(fade), device=device) for fade in fades)
        inside = (rows[:, None] * width + columns).flatten()

        total = None
        for corners in torch.cartesian_prod(*starts).split(self.together):
            tops, lefts = corners.T
            result = function(*(view[:, tops, lefts].transpose(0, 1) for view in views)).float()
            if total is None:
                total = result.new_zeros(result.shape[1], grid[0] * out_cell * width)
            places = ((tops * width + lefts)[:, None] * out_cell + inside).flatten()
            values = (result * weight).transpose(0, 1).flatten(1)
            _add_at(total, places, values)
        assert total is not None
        picture = total.view(1, len(total), -1, width)
        for axis, (fade, first) in enumerate(zip(fades, starts, strict=True)):
            cover = fade.new_zeros(1, grid[axis] * out_cell)
            places = first[:, None] * out_cell + torch.arange(len(fade), device=device)
            _add_at(cover, places.flatten(), fade.repeat(1, len(first)))
            picture /= cover if axis else cover.T
        return picture


def _add_at(total: Tensor, places: Tensor, values: Tensor) -> None:
    """Add (C, N) `values` at columns `places`, always in the same order, so results repeat."""
    if total.is_cuda:  # There `scatter_add_` uses atomics, while `index_put_` sorts first.
        total.T.index_put_((places,), values.T, accumulate=True)
    else:
        total.scatter_add_(1, places.expand_as(values), values)


def _fade(length: int, device: torch.device) -> Tensor:
    """Highest in the middle, where a window sees most context, and nearly 0 at its edges."""
    return torch.sin((torch.arange(length, device=device) + 0.5) * torch.pi / length).square()
