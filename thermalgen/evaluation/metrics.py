"""Scores of single images in [0, 1], and their summary over a set."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from dataset_curation.errors import UserError

# SSIM's window is 11 pixels wide.
MIN_SIZE = 11
HOT_SHARE = 0.02
HIGHER_IS_BETTER = frozenset({"psnr", "ssim", "hot"})
_RESAMPLES, _MIN_FOR_INTERVAL = 1000, 10


def check_size(size: int, stride: int) -> None:
    if size % stride or size < MIN_SIZE:
        raise UserError(f"size must be a multiple of {stride}, from {MIN_SIZE} up, not {size}")


def image_scores(predicted: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """(B,) values by metric, for (B, C, H, W) images. For `psnr` it is the squared error."""
    from torchmetrics.functional.image import structural_similarity_index_measure

    ssim = structural_similarity_index_measure(predicted, truth, data_range=1.0, reduction="none")
    assert isinstance(ssim, Tensor)
    ours, theirs = _hottest(predicted), _hottest(truth)
    return {
        "psnr": (predicted - truth).square().mean((1, 2, 3)),
        "ssim": ssim,
        "hot": torch.minimum(ours, theirs).sum(1) / theirs.sum(1),
    }


def summarize(values: Mapping[str, np.ndarray]) -> dict[str, float]:
    """PSNR comes from the error pooled over all images, not from a mean of their own PSNRs."""
    return {name: float(_finish(name, each.mean())) for name, each in values.items()}


def intervals(values: Mapping[str, np.ndarray]) -> dict[str, tuple[float, float]]:
    """95% bootstrap intervals. Neighbouring frames are alike, so they are drawn in runs."""
    found = {}
    for name, each in values.items():
        if len(each) >= _MIN_FOR_INTERVAL:
            run = round(len(each) ** (1 / 3))
            wrapped = np.concatenate([each, each[: run - 1]])
            means = np.convolve(wrapped, np.ones(run) / run, "valid")
            random, count = np.random.default_rng(0), math.ceil(len(each) / run)
            draws = np.array([random.choice(means, count).mean() for _ in range(_RESAMPLES)])
            low, high = sorted(_finish(name, np.percentile(draws, [2.5, 97.5])))
            found[name] = float(low), float(high)
    return found


def _finish(name: str, mean: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return -10 * np.log10(mean) if name == "psnr" else mean


def _hottest(images: Tensor) -> Tensor:
    """Each pixel's membership of its image's hottest share. Ties at the threshold share it out."""
    values = images.flatten(1)
    count = max(round(HOT_SHARE * values.shape[1]), 1)
    threshold = values.topk(count).values[:, -1:]
    above, tied = values > threshold, values == threshold
    return above + tied * (count - above.sum(1, keepdim=True)) / tied.sum(1, keepdim=True).clamp(
        min=1
    )
