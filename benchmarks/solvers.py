"""The speed and the quality of each solver and step count, against dopri5, on validation pairs."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from torch import Tensor

from benchmarks.inputs import simulated_scenes
from benchmarks.timing import Job, Row, run_here
from benchmarks.training import train
from dataset_curation.shards.pairs import Pairs
from thermalgen import ThermalGenPipeline
from thermalgen.data.mix import Mix
from thermalgen.evaluation.backbones import load_backbones
from thermalgen.evaluation.distribution import Features, frechet_distance
from thermalgen.evaluation.methods import model_methods
from thermalgen.evaluation.scoring import TRUTH, Predictor, Scored, Views, score
from thermalgen.pipeline import Sampling
from thermalgen.ranks import Ranks

_SOLVERS: dict[str, tuple[int | None, str]] = {
    "dopri5": (None, "dopri5"),
    "midpoint, 8 steps": (8, "midpoint"),
    "midpoint, 4 steps": (4, "midpoint"),
    "heun, 8 steps": (8, "heun"),
    **{f"euler, {steps} steps": (steps, "euler") for steps in (32, 16, 8, 4, 1)},
}


def measure(job: Job) -> Iterator[Row]:
    """The styles are pooled, since a Fréchet distance needs many images."""
    data, model = job.pairs or simulated_scenes(job.scratch), job.generator
    if model is None:
        model = str(job.scratch / "run")
        train("sit", job.pick("demo", "small"), f"data={data}", f"out={model}")
    pipe = ThermalGenPipeline.from_pretrained(model)
    size, sets = pipe.model.size, Mix(data, None, 0).val
    backbones = load_backbones(["lpips_vgg", "fd_dinov2"], {}, size, pipe.device)
    if backbones.absent:
        raise RuntimeError(backbones.absent)

    methods = [_methods(pipe, pairs) for pairs in sets]
    scored = [
        score(pairs, own, size, Ranks(pipe.device), backbones=backbones)
        for pairs, own in zip(sets, methods, strict=True)
    ]
    truth, timed = _pooled(scored, TRUTH), min(len(sets[-1]), 16)
    views, baseline = Views.of(sets[-1], range(timed), size), None
    for case, predict in methods[-1].items():
        predict(views)  # A pipeline keeps only its latest sampler, so this one is made again.
        finished, _ = run_here(partial(_fetch, predict, views))
        lpips = np.concatenate([each.values[case]["lpips_vgg"] for each in scored]).mean()
        distance = frechet_distance(_pooled(scored, case), truth)
        baseline = baseline or (timed / finished.seconds, lpips, distance)
        note = f"LPIPS {lpips:.3f} ({lpips / baseline[1] - 1:+.1%}), "
        note += f"FD {distance:.0f} ({distance / baseline[2] - 1:+.1%})"
        yield finished.row(case, timed, "img", baseline[0], note)


def _methods(pipe: ThermalGenPipeline, pairs: Pairs) -> dict[str, Predictor]:
    return {
        case: model_methods(pipe, pairs, Sampling(pairs.style, None, *how), 0)["model"]
        for case, how in _SOLVERS.items()
    }


def _fetch(predict: Predictor, views: Views) -> Tensor:
    return predict(views).cpu()


def _pooled(scored: list[Scored], method: str) -> Features:
    parts = [each.features["dinov2", method] for each in scored]
    return reduce(Features.join, parts, Features(sum(part.total for part in parts)))
