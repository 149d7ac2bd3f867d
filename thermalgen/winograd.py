"""Wide 3 x 3 convolutions on a CPU in a quarter of the multiplications (Lavin and Gray, 2016).

PyTorch's direct float32 convolution runs at the processor's peak, so only less arithmetic is
faster. Each 4 x 4 tile of the output comes from a 6 x 6 tile of the input. Results differ by
rounding, about 1e-5 of their size.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from thermalgen.hardware import has_fast_bf16

# Below these the transforms cost more than they save.
_MIN_CHANNELS, _MIN_TILES = 128, 64
# Tiles times channels in one piece of work, which is to stay in the processor's cache.
_PIECE = 1 << 16


class Winograd(TorchFunctionMode):
    """A context in which every convolution that gains from it, and needs no gradient, uses it."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.conv2d and len(args) == 7 and _gains(*args):
            return convolve(*args[:3])
        return func(*args, **(kwargs or {}))


def _gains(images: Tensor, weight: Tensor, _bias: Tensor | None, *layout: Any) -> bool:
    return (
        images.is_cpu
        # On AMD's processors that have it, matrix products run at half a convolution's rate.
        and not has_fast_bf16(images.device)
        and images.dtype == torch.float32
        and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        and layout == ((1, 1), (1, 1), (1, 1), 1)  # Stride, padding, dilation and groups.
        and weight.shape[2:] == (3, 3)
        and min(weight.shape[:2]) >= _MIN_CHANNELS
        and images[:, 0].numel() >= 16 * _MIN_TILES
    )


def convolve(images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`conv2d(images, weight, bias, padding=1)` for a 3 x 3 `weight`, channels last in memory."""
    count, channels, height, width = images.shape
    rows, columns = -(-height // 4), -(-width // 4)
    spread, lift, gather = _transforms()
    kernels = (lift @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, -1, channels).mT
    margins = 0, 0, 1, 4 * columns - width + 1, 1, 4 * rows - height + 1
    result = images.new_empty(count, rows, 4, columns, 4, len(weight))

    strip = max(_PIECE // (columns * channels), 1)
    together = max(strip // rows, 1)
    for group, made in zip(images.split(together), result.split(together), strict=True):
        tiles = F.pad(group.permute(0, 2, 3, 1), margins).unfold(1, 6, 4).unfold(2, 6, 4)
        for piece, target in zip(tiles.split(strip, 1), made.split(strip, 1), strict=True):
            values = spread @ piece.permute(4, 5, 0, 1, 2, 3).reshape(36, -1)
            products = values.view(36, -1, channels) @ kernels
            if bias is not None:
                products[7] += bias  # The point (1, 1), which enters every output with weight 1.
            pixels = (gather @ products.view(36, -1)).view(4, 4, *piece.shape[:3], -1)
            target.copy_(pixels.permute(2, 3, 0, 4, 1, 5))
    return result.view(count, 4 * rows, 4 * columns, -1)[:, :height, :width].permute(0, 3, 1, 2)


@cache
def _transforms() -> tuple[Tensor, ...]:
    """Toom-Cook's for the input, the kernel and the output, in two dimensions at once."""

    def evaluation(terms: int) -> Tensor:
        """A polynomial's values at five points and at infinity."""
        points = torch.tensor([0, 1, -1, 0.5, -2], dtype=torch.float64)
        return torch.cat([points[:, None] ** torch.arange(terms), torch.eye(terms)[-1:]])

    each = evaluation(6).inverse().T, evaluation(3), evaluation(4).T
    return tuple(torch.kron(m.contiguous(), m.contiguous()).float() for m in each)
