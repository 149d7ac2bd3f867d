"""PSNR and SSIM as the paper computes them, for images in [0, 1]."""

import math
from collections.abc import Sequence
from statistics import fmean

from torch import Tensor

# SSIM's window is 11 pixels wide.
MIN_SIZE = 11


def image_errors(predicted: Tensor, truth: Tensor) -> list[tuple[float, float]]:
    """Each image's mean squared error and SSIM. Both tensors are (B, 1, H, W)."""
    from torchmetrics.functional.image import structural_similarity_index_measure

    predicted, truth = predicted.float().cpu().clamp(0, 1), truth.cpu()
    squared = (predicted - truth).square().mean((1, 2, 3))
    ssim = structural_similarity_index_measure(predicted, truth, data_range=1.0, reduction="none")
    assert isinstance(ssim, Tensor)
    return list(zip(squared.tolist(), ssim.tolist(), strict=True))


def summarize(errors: Sequence[tuple[float, float]]) -> dict[str, float]:
    """PSNR comes from the error pooled over all images, not from a mean of their own PSNRs."""
    pooled = fmean(squared for squared, _ in errors)
    psnr = -10 * math.log10(pooled) if pooled else math.inf
    return {"psnr": psnr, "ssim": fmean(ssim for _, ssim in errors)}
