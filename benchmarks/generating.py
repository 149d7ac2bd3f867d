"""Putting a generator to work. Its weights are random, so nothing here measures quality."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.inputs import MAP_SIDES, curated_pairs, untrained_generator, write_maps, write_pairs
from benchmarks.timing import Job, Row, run_here, run_python
from thermalgen import ThermalGenPipeline

_COMMAND = "-m", "thermalgen"


def measure_sample(job: Job) -> Iterator[Row]:
    """The baseline is 50 evaluations in float32. The last case is the command, start-up and all."""
    plain = untrained_generator(job.scratch / "plain", job.size)
    distilled = ThermalGenPipeline.from_pretrained(
        untrained_generator(job.scratch / "few", job.size, True)
    )
    cases = {
        "baseline": (ThermalGenPipeline.from_pretrained(plain, tuned=False), 50),
        "default": (ThermalGenPipeline.from_pretrained(plain), None),
        "distilled, 4 steps": (distilled, 4),
        "distilled, 1 step": (distilled, 1),
    }
    side, on_gpu = distilled.model.size, distilled.device.type == "cuda"
    for batch in (1, 16):
        images = np.random.default_rng(0).integers(0, 256, (batch, side, side, 3), np.uint8)
        baseline = None
        for case, (pipe, steps) in cases.items():
            for _ in range(5 if on_gpu else 0):  # Until its graph is recorded.
                pipe(images, "day", num_inference_steps=steps)
            pipe(images[:1], "day", num_inference_steps=steps if on_gpu else 1)
            finished, _ = run_here(partial(pipe, images, "day", num_inference_steps=steps))
            baseline = baseline or batch / finished.seconds
            yield finished.row(f"batch {batch}, {case}", batch, "img", baseline)
    Image.fromarray(images[0]).save(job.scratch / "one.png")
    options = "--style", "day", "--out", job.scratch / "out"
    yield run_python(*_COMMAND, "sample", plain, job.scratch / "one.png", *options).row(
        "the command", 1, "img"
    )


def measure_map(job: Job) -> Iterator[Row]:
    """A tiny model and one step leave mostly the plumbing."""
    run, side = job.scratch / "run", job.pick(*MAP_SIDES)
    run_python(
        *_COMMAND, "train", "sit", "tiny", f"data={curated_pairs(job.scratch, 8)}", f"out={run}"
    )
    write_maps(job.scratch / "maps", side)
    options = "--style", "day", "--steps", 1, "--out", job.scratch / "out.tif"
    finished = run_python(*_COMMAND, "map", run, job.scratch / "maps/rgb.tif", *options)
    yield finished.row(f"{side} px a side", side**2 / 1e6, "Mpx")


def measure_convert(job: Job) -> Iterator[Row]:
    """A COCO dataset of 1280 x 1024 JPEGs, through the small model."""
    count, raw = job.pick(16, 400), job.scratch / "raw"
    write_pairs(raw, count)
    images = [
        {"id": n, "file_name": f"{n:06d}.jpg", "width": 1280, "height": 1024} for n in range(count)
    ]
    boxes = [
        {"id": n, "image_id": n, "category_id": 1, "bbox": [9, 9, 50, 50]} for n in range(count)
    ]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}
    (raw / "rgb/instances.json").write_text(json.dumps(coco))
    model = untrained_generator(job.scratch / "model", "small")
    options = ("--style", "day", "--out", job.scratch / "out")
    yield run_python(*_COMMAND, "convert", model, raw / "rgb", *options).row(
        f"{count} images", count, "img"
    )


def measure_evaluate(job: Job) -> Iterator[Row]:
    """The small model with its control and the baselines, by PSNR and SSIM."""
    count = job.pick(16, 400)
    data = curated_pairs(job.scratch, count, "test")
    model = untrained_generator(job.scratch / "model", "small")
    options = (
        "--model",
        model,
        "--metrics",
        "psnr,ssim",
        "--out",
        job.scratch / "out",
    )
    yield run_python(*_COMMAND, "evaluate", data, *options).row(f"{count} pairs", count, "pairs")
