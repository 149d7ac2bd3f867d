"""python -m benchmarks [NAME ...] [--size SIZE] [--json]"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click

from benchmarks import curate, faces, generating, loading, quality, solvers, startup, training
from benchmarks.timing import Job, Row, Size
from thermalgen.cli.shell import PATH, json_option, run

BENCHMARKS: dict[str, Callable[[Job], Iterator[Row]]] = {
    "startup": startup.measure,
    "curate": curate.measure_pairs,
    "mosaic": curate.measure_mosaic,
    "loader": loading.measure_loader,
    "latents": loading.measure_latents,
    "train_vae": training.measure_vae,
    "train_sit": training.measure_sit,
    "train_style": partial(training.measure_tuning, task="style"),
    "train_distill": partial(training.measure_tuning, task="distill"),
    "train_thermalizer": partial(training.measure_faces, task="thermalizer"),
    "train_landmarker": partial(training.measure_faces, task="landmarker"),
    "train_adapter": training.measure_adapter,
    "quality": quality.measure,
    "sample": generating.measure_sample,
    "solvers": solvers.measure,
    "map": generating.measure_map,
    "convert": generating.measure_convert,
    "evaluate": generating.measure_evaluate,
    "synthesize": faces.measure_synthesize,
    "landmarks": faces.measure_landmarks,
    "normalize": faces.measure_normalize,
    "temperatures": faces.measure_temperatures,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)), metavar="[NAME]...")
@click.option("--size", type=click.Choice(["small", "large"]), help="[default: both]")
@click.option("--landmarker", help="A trained one, in place of one for simulated faces.")
@click.option("--faces", type=PATH, help="Curated data with thermal test faces for it.")
@click.option("--pairs", type=PATH, help="Curated pairs, for `quality` and `solvers`.")
@click.option("--generator", help="One that was trained on them, for `solvers`.")
@click.option("--keep", type=PATH, help="A folder that keeps its long baselines for next time.")
@json_option
def benchmarks(names: tuple[str, ...], size: Any, as_json: bool, **given: Any) -> None:
    """Run the named benchmarks, or all of them, which on two cores takes hours."""
    rows, terminal = [], sys.stdout
    sizes: list[Size] = [size] if size else ["small", "large"]
    for name, each in product(names or BENCHMARKS, sizes):
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            for row in BENCHMARKS[name](Job(Path(scratch), each, **given)):
                rows.append({"name": name, "size": each, **asdict(row)})
                if not as_json:
                    click.echo(f"{name:17} {each} {row}", terminal)
    if as_json:
        click.echo(json.dumps(rows, indent=1))


if __name__ == "__main__":
    run(benchmarks)
