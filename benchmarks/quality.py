"""Time to quality: how soon `fast` reaches the test LPIPS that the paper's recipe gets in a budget.

The paper's recipe runs as the stated baseline, and is charged only for its steps, at the rate of a
short run. `fast` is charged for its whole command: start-up, an empty latent cache and validation.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

from benchmarks.inputs import simulated_scenes
from benchmarks.timing import Job, Row
from benchmarks.training import BASELINE, GPU, logged_steps, train

_SEEDS = 0, 1
_BATCH = 64
_CPU_SECONDS, _GPU_STEPS = (120, 3600), (400, 4000)
_FAST_STEPS = 100, 200, 300, 400, 600, 800, 1200, 1600, 2400, 4000


def measure(job: Job) -> Iterator[Row]:
    """On a CPU the models are of the `small` size, and on a GPU of the paper's."""
    kept = job.keep / job.size if job.keep else job.scratch
    data = job.pairs or simulated_scenes(kept / "scenes")
    paper, fast, shared = "paper", "fast", [f"data={data}"]
    if not GPU:
        train("vae", "small", *shared, f"out={kept / 'vae'}", f"steps={job.pick(200, 1200)}")
        paper, fast, shared = "paper_small", "small", [*shared, f"vae={kept / 'vae/model'}"]
    baseline = [paper, *shared, *BASELINE.split()]
    probe = job.scratch / "probe"
    train("sit", *baseline, f"out={probe}", "steps=30", "validation.samples=0")
    rate = median(row["images_per_second"] for row in logged_steps(probe)[5:])
    budget = job.pick(*_GPU_STEPS) if GPU else round(job.pick(*_CPU_SECONDS) * rate / _BATCH)

    for seed in _SEEDS:
        run = kept / f"paper-{seed}"
        begun = run / "run.json"
        steps = json.loads(begun.read_text())["recipe"]["steps"] if begun.exists() else budget
        done = train("sit", *baseline, f"out={run}", f"seed={seed}", f"steps={steps}")
        seconds, (target, control) = steps * _BATCH / rate, _lpips(job, data, run)
        note = f"{steps} steps, {seconds:.0f} s, LPIPS {target:.3f}, shuffled RGB {control:.3f}"
        yield Row(f"seed {seed}, baseline", 3600 / seconds, "runs/h", done.peak_memory_mb, 1, note)
        yield _race(job, data, [fast, *shared], seed, target, seconds, counts=target < control)


def _race(
    job: Job, data: Path, recipe: list[str], seed: int, target: float, seconds: float, counts: bool
) -> Row:
    """Each length is a run of its own, since the learning rate falls towards the end."""
    run = job.scratch / "fast"
    for steps in _FAST_STEPS:
        own = f"out={run}", f"latents.dir={job.scratch / 'cache'}", f"seed={seed}", f"steps={steps}"
        done = train("sit", *recipe, *own)
        reached, control = _lpips(job, data, run)
        for folder in (run, job.scratch / "cache"):
            shutil.rmtree(folder)
        if reached <= target or done.seconds > seconds:
            break
    note = f"{steps} steps, {done.seconds:.0f} s, LPIPS {reached:.3f}, shuffled RGB {control:.3f}"
    ratio = seconds / done.seconds if counts and reached <= target else None
    note += "" if counts else "; void: the baseline is no better than its control"
    return Row(
        f"seed {seed}, fast", 3600 / done.seconds, "runs/h", done.peak_memory_mb, ratio, note
    )


def _lpips(job: Job, data: Path, run: Path) -> tuple[float, float]:
    """LPIPS-VGG over the styles' test pairs: the model's, and with another scene's RGB."""
    options = "--model", run, "--metrics", "lpips_vgg", "--json", "--out", job.scratch / "scores"
    command = [sys.executable, "-m", "thermalgen", "evaluate", *map(str, (data, *options))]
    rows = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    model, control = (
        fmean(row["lpips_vgg"] for row in rows if row["method"] == method)
        for method in ("model", "shuffled_rgb")
    )
    return model, control
