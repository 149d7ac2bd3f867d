"""The `thermalgen` command. Each command imports what it needs when it runs, so help is instant."""

import click

from thermalgen.cli.convert import convert
from thermalgen.cli.curate import curate
from thermalgen.cli.datasets import datasets
from thermalgen.cli.demo import demo
from thermalgen.cli.evaluate import evaluate, sweep
from thermalgen.cli.inspect import inspect
from thermalgen.cli.map import map_
from thermalgen.cli.sample import sample
from thermalgen.cli.shell import run
from thermalgen.cli.styles import styles
from thermalgen.cli.train import train


@click.group(
    commands=[
        curate,
        datasets,
        inspect,
        train,
        styles,
        sample,
        map_,
        convert,
        evaluate,
        sweep,
        demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="thermalgen")
def thermalgen() -> None:
    """Make thermal images from RGB. Start with `thermalgen demo`."""


def main() -> None:
    run(thermalgen)
