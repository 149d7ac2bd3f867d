"""The training step through `launchers/train_sit.py`, with real shards and the loader running.

The baseline is this model run as the authors run theirs, built from the recipe's own options.
The VAEs have the paper's shape and random weights, which cost the same and need no download.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from PIL import Image

from benchmarks.timing import Row, run_python
from dataset_curation.curate import curate_pairs

LAUNCHER = Path(__file__).parents[1] / "launchers" / "train_sit.py"
BASELINE = (
    "tuning.precision=float32 tuning.compile=false tuning.fused=false latents.cache=false "
    "log_every=1"
).split()
CASES = {"baseline": BASELINE, "tuned, no cache": ["latents.cache=false"], "tuned": []}


def measure(scratch: Path) -> Iterator[Row]:
    import torch

    from thermalgen.demo.scenes import write_scenes
    from thermalgen.models.vae import VaeShape, build_vae, save_vae

    if torch.cuda.is_available():
        pairs, warm_up, setting = (
            512,
            20,
            "model.size=L size=256 batch_size=64 steps=80 log_every=10",
        )
    else:
        pairs, warm_up, setting = 16, 2, "model.size=B size=128 batch_size=8 steps=7 log_every=1"
    write_scenes(scratch, "day", pairs, seed=0)
    for path in scratch.glob("*/*.png"):
        Image.open(path).resize((640, 480)).save(path.with_suffix(".jpg"), quality=95)
        path.unlink()
    curate_pairs(scratch / "rgb", scratch / "thermal", "day", scratch / "data", "train", map)
    common = [*setting.split(), f"data={scratch / 'data'}", "validation.samples=0"]
    for key, channels in (("vae", 1), ("rgb_vae", 3)):
        save_vae(build_vae(VaeShape().config(channels)), scratch / key)
        common.append(f"{key}={scratch / key}")

    baseline = None
    for case, options in CASES.items():
        run = scratch / "run"
        finished = run_python(LAUNCHER, *common, f"out={run}", *options)
        logged = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        steady = [row for row in logged if row["step"] > warm_up]
        shutil.rmtree(run)
        rate = median(row["images_per_second"] for row in steady)
        baseline = baseline or rate
        note = f"waits {median(row['data_wait'] for row in steady):.1%} for data"
        if "peak_share" in steady[0]:
            note += f", {median(row['peak_share'] for row in steady):.0%} of the matmul rate"
        yield Row("train_sit", case, rate, "img/s", finished.peak_memory_mb, rate / baseline, note)
