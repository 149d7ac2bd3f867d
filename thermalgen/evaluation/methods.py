"""What is scored: a model, its control, and predictions that need no learning."""

import numpy as np
import torch
from torch import Tensor

from dataset_curation.shards.pairs import Pairs
from thermalgen.evaluation.scoring import Predictor, Views
from thermalgen.pipeline import Sampling, ThermalGenPipeline

_MEAN_OF_AT_MOST = 1000


def model_methods(
    pipe: ThermalGenPipeline, pairs: Pairs, sampling: Sampling, seed: int
) -> dict[str, Predictor]:
    """`model`, and `shuffled_rgb`: the same model and noise, given another scene's RGB."""

    def generate(views: Views, rgb: Tensor) -> Tensor:
        size = rgb.shape[1]
        noise = torch.stack([pipe.noise(seed, pairs.names[i], size, size) for i in views.indices])
        return pipe.generate(rgb, noise, sampling)

    def shuffled(views: Views) -> Tensor:
        # Half the set away, because a neighbouring frame may show the same scene.
        others = [(index + len(pairs) // 2) % len(pairs) for index in views.indices]
        return generate(views, Views.of(pairs, others, views.rgb.shape[1]).rgb)

    methods: dict[str, Predictor] = {"model": lambda views: generate(views, views.rgb)}
    return methods | ({"shuffled_rgb": shuffled} if len(pairs) > 1 else {})


def baseline_methods(train: Pairs, size: int, seed: int) -> dict[str, Predictor]:
    """The two that use training images are left out when there are none."""

    def gray(views: Views) -> Tensor:
        return views.rgb.float().mean(3)[:, None] / 255

    methods: dict[str, Predictor] = {"gray_rgb": gray, "inverted_gray": lambda v: 1 - gray(v)}
    if not len(train):
        return methods

    def random_thermal(views: Views) -> Tensor:
        picks = [int(np.random.default_rng([seed, i]).integers(len(train))) for i in views.indices]
        return Views.of(train, picks, size).thermal

    sample = train.spread(_MEAN_OF_AT_MOST)
    mean = torch.zeros(1, 1, size, size)
    for index in range(len(sample)):
        mean += Views.of(sample, [index], size).thermal / len(sample)
    return methods | {
        "random_thermal": random_thermal,
        "mean_thermal": lambda views: mean.expand_as(views.thermal),
    }
