"""Finding faces, synthesizing them, and normalizing and reading their temperatures."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.inputs import curated_faces
from benchmarks.timing import Job, Row, run_here, run_python
from dataset_curation.images.geometry import warp
from dataset_curation.shards.faces import Faces
from dataset_curation.shards.manifest import Manifest
from tfake import Face, Landmarker
from tfake.ambient import BlockRegression, Maximin
from tfake.evaluation.errors import nme_by_box
from tfake.evaluation.placing import FRAME, Trial, trials
from tfake.frames import brightness
from tfake.models.thermalizer import Thermalizer, ThermalizerDescription, UNetShape
from thermalgen.training.recipe_files import recipe_fields

_COMMAND = "-m", "tfake"


def measure_landmarks(job: Job) -> Iterator[Row]:
    """Test faces placed at random in 640 x 512 frames. The baseline is the sliding window."""
    model, frames = _trained(job, job.pick(4, 32))
    landmarker, baseline = Landmarker.from_pretrained(model), None
    for strategy in ("sliding", "search", "refine", "whole"):
        find = partial(landmarker, strategy=strategy, threshold=math.inf)
        find(frames[0].frame)
        finished, found = run_here(
            partial(list[list[Face]], map(find, (each.frame for each in frames)))
        )
        baseline = baseline or len(frames) / finished.seconds
        yield finished.row(strategy, len(frames), "frames", baseline, _accuracy(found, frames))
    video = [_swaying(frames[0], number) for number in range(job.pick(60, 300))]
    finished, found = run_here(lambda: list(landmarker.track(each.frame for each in video)))
    yield finished.row("tracking", len(video), "frames", baseline, _accuracy(found, video))


def measure_temperatures(job: Job) -> Iterator[Row]:
    """The command on an `.npy` stack of 640 x 512 frames, normalizing as it goes."""
    (model, (first, *_)), count = _trained(job, 1), job.pick(100, 1500)
    stack = np.lib.format.open_memmap(job.scratch / "film.npy", "w+", np.uint16, (count, *FRAME))
    for number in range(count):
        stack[number] = 2200 + 1300 * np.asarray(_swaying(first, number).frame)
    stack.flush()
    options = (
        "--unit",
        "celsius",
        "--scale",
        0.01,
        "--ambient",
        22,
        "--reference",
        24,
        "--out",
        job.scratch / "out",
    )
    finished = run_python(*_COMMAND, "temperatures", model, job.scratch / "film.npy", *options)
    yield finished.row(f"{count} frames", count, "frames")


def measure_normalize(job: Job) -> Iterator[Row]:
    count, random = job.pick(100, 10_000), np.random.default_rng(0)
    faces = 30 + 6 * random.random((count, 80, 60), np.float32)
    rooms = random.uniform(20, 28, count)
    faces[:, :10, :10] = np.nan
    for case, normalizer in (("maximin", Maximin()), ("regression", BlockRegression())):
        normalizer.fit(faces[:100], np.arange(100) // 4, rooms[:100])
        finished, _ = run_here(partial(normalizer.transform, faces, rooms))
        yield finished.row(f"{case}, {count} faces", count, "faces")


def measure_synthesize(job: Job) -> Iterator[Row]:
    """Faces of 512 px, each in both conditions, through the `small` thermalizer and the paper's."""
    count, fields = 48, recipe_fields("thermalizer", [job.pick("small", "paper")])
    shape = UNetShape.parse(fields.get("model", {}), "")
    described = ThermalizerDescription(shape=shape, working_size=fields.get("working_size", 512))
    Thermalizer(described).save_pretrained(job.scratch / "model")
    finished = run_python(
        *_COMMAND, "synthesize", job.scratch / "model", curated_faces(job.scratch, count, 512)
    )
    yield finished.row(f"{count} faces", count, "faces")


def _trained(job: Job, count: int) -> tuple[str | Path, Sequence[Trial]]:
    """The landmarker and thermal test faces that were named, or else simulated ones."""
    data = job.faces or curated_faces(job.scratch, 256, 128)
    model = job.landmarker or job.scratch / "run"
    if not job.landmarker:
        run_python(*_COMMAND, "train", "landmarker", "demo", f"data={data}", f"out={model}")
    sets = (Faces(data, style, "test") for style in Manifest.of(data).of_kind("thermal_faces"))
    faces = next(filter(len, (each.where(lambda meta: meta["points"]) for each in sets)))
    return model, [next(trials(face, placements=1)) for face in faces.spread(count)]


def _swaying(trial: Trial, number: int) -> Trial:
    shift = np.array([25 * math.sin(number / 12), 10 * math.sin(number / 7)])
    frame = warp(brightness(trial.frame), np.c_[np.eye(2), shift], FRAME)
    return Trial(frame, {count: points + shift for count, points in trial.points.items()})


def _accuracy(found: Sequence[list[Face]], frames: Sequence[Trial]) -> str:
    """A frame with no face counts as an error of 1."""
    errors = [
        min(nme_by_box(faces[0].points, next(iter(trial.points.values()))), 1) if faces else 1
        for faces, trial in zip(found, frames, strict=True)
    ]
    return f"NME {np.mean(errors):.4f}"
