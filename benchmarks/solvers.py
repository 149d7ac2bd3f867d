"""The speed and the quality of each solver and step count, against dopri5, on validation pairs."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from torch import Tensor

from benchmarks.inputs import simulated_scenes
from benchmarks.timing import Job, Row, run_here
from benchmarks.training import train
from thermalgen import ThermalGenPipeline
from thermalgen.data.mix import Mix
from thermalgen.evaluation.backbones import load_backbones
from thermalgen.evaluation.distribution import Features, frechet_distance
from thermalgen.evaluation.methods import model_methods
from thermalgen.evaluation.scoring import TRUTH, Predictor, Scored, Views, score
from thermalgen.pipeline import Sampling
from thermalgen.ranks import Ranks

_SOLVERS = [
    ("dopri5", None),
    ("midpoint", 8),
    ("midpoint", 4),
    ("heun", 8),
    *(("euler", steps) for steps in (32, 16, 8, 4, 1)),
]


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

    baseline = None
    for solver, steps in _SOLVERS:
        scored = []
        for pairs in sets:
            sampling = Sampling(pairs.style, None, steps, solver)
            predict = model_methods(pipe, pairs, sampling, 0)["model"]
            scored.append(
                score(pairs, {"model": predict}, size, Ranks(pipe.device), backbones=backbones)
            )
        views = Views.of(pairs, range(min(len(pairs), 16)), size)
        finished, _ = run_here(partial(_fetch, predict, views))
        lpips = np.concatenate([each.values["model"]["lpips_vgg"] for each in scored]).mean()
        distance = frechet_distance(_pooled(scored, "model"), _pooled(scored, TRUTH))
        baseline = baseline or (len(views.indices) / finished.seconds, lpips, distance)
        note = f"LPIPS {lpips:.3f} ({lpips / baseline[1] - 1:+.1%}), "
        note += f"FD {distance:.0f} ({distance / baseline[2] - 1:+.1%})"
        case = solver if steps is None else f"{solver}, {steps} steps"
        yield finished.row(case, len(views.indices), "img", baseline[0], note)


def _fetch(predict: Predictor, views: Views) -> Tensor:
    return predict(views).cpu()


def _pooled(scored: list[Scored], method: str) -> Features:
    parts = [each.features["dinov2", method] for each in scored]
    return reduce(Features.join, parts, Features(sum(part.total for part in parts)))
