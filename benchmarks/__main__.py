"""python -m benchmarks [NAME ...] [--json]"""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import click

from benchmarks import curate, maps, startup, train_sit
from thermalgen.cli.shell import json_option, run

BENCHMARKS = {
    "startup": startup.measure,
    "curate": curate.measure_pairs,
    "mosaic": curate.measure_mosaic,
    "map": maps.measure,
    "train_sit": train_sit.measure,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@json_option
def benchmarks(names: tuple[str, ...], as_json: bool) -> None:
    """Run the named benchmarks, or all of them."""
    rows = []
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            for row in BENCHMARKS[name](Path(scratch)):
                rows.append(asdict(row))
                if not as_json:
                    click.echo(row)
    if as_json:
        click.echo(json.dumps(rows, indent=1))


if __name__ == "__main__":
    run(benchmarks)
