"""The demo's steps, each of which is the code behind a command."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch

from dataset_curation.curate import curate_pairs
from dataset_curation.errors import UserError
from dataset_curation.fanout import ray_mapper
from dataset_curation.files import refuse_foreign_folder, replacing, sole_writer
from dataset_curation.shards.pairs import Pairs
from dataset_curation.splits import Split
from thermalgen.demo.scenes import STYLES, write_scenes
from thermalgen.evaluation.backbones import PLAIN
from thermalgen.evaluation.evaluate import Protocol, evaluate
from thermalgen.evaluation.report import write_results
from thermalgen.evaluation.scoring import Views
from thermalgen.evaluation.sheets import draw_sheet
from thermalgen.evaluation.subjects import generator_subject
from thermalgen.jobs.images import plan_outputs, sample_files
from thermalgen.jobs.translator import Translator
from thermalgen.pipeline import Sampling, ThermalGenPipeline
from thermalgen.ranks import Ranks
from thermalgen.tasks.catalogue import run_task

_SCENES: dict[Split, int] = {"train": 240, "test": 32}
_SHOWN = range(5)


def run_demo(out: Path, overrides: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Return the rows of `scores.csv`. `overrides` apply to both recipes."""
    data = out / "data"
    with demo_folder(out, "scenes"):
        print("1/5 Curating simulated scenes", flush=True)
        with ray_mapper() as mapper:
            for number, style in enumerate(STYLES, 1):
                for split, count in _SCENES.items():
                    # The styles share only their test scenes, which shows one scene in both.
                    scenes = out / "scenes" / style / split
                    write_scenes(scenes, style, count, seed=number if split == "train" else 0)
                    curate_pairs(scenes / "rgb", scenes / "thermal", style, data, split, mapper)

        common = ["demo", f"data={data}", *overrides]
        print("2/5 Training the thermal VAE", flush=True)
        vae = run_task("vae", [*common, f"out={out / 'vae'}"])
        print("3/5 Training the flow model", flush=True)
        model = run_task("sit", [*common, f"out={out / 'sit'}", f"vae={vae}"])

        print("4/5 Sampling", flush=True)
        pipe = ThermalGenPipeline.from_pretrained(model)
        for style in STYLES:
            outputs = plan_outputs(out / "scenes" / style / "test" / "rgb", out / "samples" / style)
            sample_files(Translator(pipe, Sampling(style)), outputs)
        _draw_styles(pipe, data, out / "sheet.png")
        print("5/5 Scoring held-out scenes", flush=True)
        subject = generator_subject(pipe, Sampling(), seed=0)
        results = evaluate(data, subject, Protocol(metrics=PLAIN), Ranks(pipe.device))
        write_results(results, out / "scores")
        return results.table


def demo_folder(out: Path, first: str) -> AbstractContextManager:
    """Hold a folder that is empty, or else has the sub-folder that this demo makes `first`."""
    refuse_foreign_folder(out, "an earlier demo")
    if any(out.glob("[!.]*")) and not (out / first).is_dir():
        raise UserError(f"{out} holds other files and is not an earlier demo: choose a new folder")
    return sole_writer(out)


def _draw_styles(pipe: ThermalGenPipeline, data: Path, path: Path) -> None:
    columns = {}
    for style in STYLES:
        views = Views.of(Pairs(data, style, "test"), _SHOWN, pipe.model.size)
        generator = torch.Generator().manual_seed(0)
        columns["RGB"] = views.rgb
        columns[f"{style}: truth"] = views.thermal
        columns[f"{style}: generated"] = pipe(
            views.rgb, style, generator=generator, output_type="pt"
        ).images
    rows = [
        ("simulated", {name: images[row] for name, images in columns.items()}) for row in _SHOWN
    ]
    with replacing(path) as partial:
        draw_sheet(rows).save(partial, "PNG")
