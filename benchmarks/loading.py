"""What comes before a training step: reading shards, and encoding latents."""

from collections.abc import Iterator
from functools import partial

from benchmarks.inputs import curated_faces, curated_pairs, untrained_generator
from benchmarks.timing import Job, Row, run_here
from dataset_curation.fanout import usable_cores
from tfake.tasks.catalogue import TASKS as FACE_TASKS
from thermalgen.data.loader import load_batches
from thermalgen.hardware import default_device
from thermalgen.ranks import Ranks
from thermalgen.tasks.catalogue import TASKS
from thermalgen.training.engine import Engine
from thermalgen.training.task import Task


def measure_loader(job: Job) -> Iterator[Row]:
    """Batches at the paper's sizes, with a worker on each core. Small sets stay decoded."""
    pairs = curated_pairs(job.scratch, job.pick(32, 320))
    faces = curated_faces(job.scratch, job.pick(24, 800), 512)
    cases = {
        "pairs": ("vae", "tiny", "size=256", f"data={pairs}"),
        "landmarker, paper": ("landmarker", "paper", "pretrained=false", f"data={faces}"),
        "landmarker, spatial": ("landmarker", "spatial", "pretrained=false", f"data={faces}"),
    }
    count, groups = 1536, [range(start, start + 64) for start in range(0, 1536, 64)]
    for case, words in cases.items():
        batches = load_batches(
            _task(*words).examples().at, groups, default_device(), usable_cores()
        )
        finished, _ = run_here(partial(sum, (1 for _ in batches)))
        yield finished.row(case, count, "img", note=f"{usable_cores()} workers")


def measure_latents(job: Job) -> Iterator[Row]:
    """Filling the cache with four views of each pair."""
    model, count = untrained_generator(job.scratch / "model", job.size), job.pick(200, 16)
    data = curated_pairs(job.scratch, count)
    vaes = [
        f"vae={model / 'thermal_vae'}",
        *job.pick([], [f"rgb_vae={model / 'rgb_vae'}", "size=256"]),
    ]
    finished, examples = run_here(
        _task("sit", "small", "latents.views=4", f"data={data}", *vaes).examples
    )
    views = sum(map(len, examples.readers))
    size = sum(path.stat().st_size for path in (data / "latents").rglob("*.tar"))
    yield finished.row(
        f"{views} views", views, "views", note=f"{size / views / 1000:.1f} KB a view"
    )


def _task(name: str, *words: str) -> Task:
    tasks = TASKS if name in TASKS else FACE_TASKS
    recipe, make_task = tasks.recipe(name, [*words, "out=unused"]), tasks[name][1]
    return make_task(recipe, Engine.choose(recipe, Ranks(default_device()), usable_cores(), None))
