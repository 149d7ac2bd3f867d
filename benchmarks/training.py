"""Training steps through the launchers, with real shards and the loader running.

The baseline is the same model run as the authors run theirs, built from the recipe's own options.
On a CPU the large cases are the paper's networks on fewer and smaller images.
"""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median

import torch

from benchmarks.inputs import curated_faces, curated_pairs, untrained_generator
from benchmarks.timing import Finished, Job, Row, run_python

_LAUNCHERS = Path(__file__).parents[1] / "launchers"
_PLAIN = "tuning.precision=float32 tuning.compile=false tuning.fused=false log_every=1"
BASELINE = f"{_PLAIN} latents.cache=false"
_TUNED = {"baseline": _PLAIN, "tuned": ""}
_CACHED = {
    "baseline": BASELINE,
    "tuned, no cache": "latents.cache=false",
    "tuned": "",
}
GPU = torch.cuda.is_available()


def measure_sit(job: Job) -> Iterator[Row]:
    model = untrained_generator(job.scratch / "model", job.size)
    large = "paper" if GPU else "paper model.size=B size=128 batch_size=8"
    settings = f"{job.pick('small', large)} vae={model / 'thermal_vae'}"
    settings += job.pick("", f" rgb_vae={model / 'rgb_vae'}")
    other_maths = job.pick({}, {"tuned, channels": "model.conditioning=channels"})
    yield from _compare(job, "sit", settings, _pairs(job), _CACHED | other_maths)


def measure_vae(job: Job) -> Iterator[Row]:
    large = "scratch" if GPU else "scratch size=64 batch_size=4"
    yield from _compare(job, "vae", job.pick("small", large), _pairs(job), _TUNED)


def measure_tuning(job: Job, task: str) -> Iterator[Row]:
    """For the tasks that start from a generator."""
    model = untrained_generator(job.scratch / "model", job.size)
    large = "paper" if GPU else "paper batch_size=2"
    settings = f"{job.pick('small', large)} init_from={model}" + " name=new" * (task == "style")
    yield from _compare(job, task, settings, _pairs(job), {k: _CACHED[k] for k in _TUNED})


def measure_faces(job: Job, task: str) -> Iterator[Row]:
    """The case without the patch term shows that term's share of a thermalizer's step."""
    large = "paper" if GPU else f"paper batch_size={8 if task == 'thermalizer' else 16}"
    cases = _TUNED | ({"tuned, no patch term": "loss.patches=0"} if task == "thermalizer" else {})
    data = curated_faces(job.scratch, 640 if GPU else 24, 512)
    yield from _compare(job, task, f"{job.pick('small', large)} pretrained=false", data, cases)


def measure_adapter(job: Job) -> Iterator[Row]:
    data, found = curated_faces(job.scratch, 64, 64), job.scratch / "found"
    found.mkdir()
    for path in (job.scratch / "rgb").glob("*_ldmks.txt"):
        shutil.copy(path, found / path.name.replace("_ldmks.txt", ".pts"))
    settings = f"{job.pick('small', 'paper')} predictions={found} style=portraits"
    yield from _compare(job, "adapter", settings, data, _TUNED)


def train(task: str, *words: str) -> Finished:
    return run_python(_LAUNCHERS / f"train_{task}.py", *words)


def logged_steps(run: Path) -> list[dict[str, float]]:
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [row for row in rows if "loss" in row]


def _pairs(job: Job) -> Path:
    return curated_pairs(job.scratch, 512 if GPU else job.pick(64, 16))


def _compare(
    job: Job, task: str, settings: str, data: Path, cases: Mapping[str, str]
) -> Iterator[Row]:
    steps, warm_up, every = (80, 20, 10) if GPU else job.pick((24, 4, 1), (7, 2, 1))
    run, baseline = job.scratch / "run", None
    common = f"steps={steps}", f"log_every={every}", f"data={data}", f"out={run}"
    # A landmarker cannot do without validation, which sets its threshold.
    samples = f"validation.samples={int(task == 'landmarker')}"
    for case, options in cases.items():
        finished = train(task, *settings.split(), *common, samples, *options.split())
        steady = [row for row in logged_steps(run) if row["step"] > warm_up]
        shutil.rmtree(run)
        rate = median(row["images_per_second"] for row in steady)
        baseline = baseline or rate
        note = f"waits {median(row['data_wait'] for row in steady):.1%} for data"
        share = median(row["peak_share"] for row in steady) if GPU else None
        yield Row(case, rate, "img/s", finished.peak_memory_mb, rate / baseline, note, share)
