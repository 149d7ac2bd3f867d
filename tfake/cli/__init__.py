"""The `tfake` command. Each command imports what it needs when it runs, so help is instant."""

import click

from tfake.cli.curate import curate
from tfake.cli.demo import demo
from tfake.cli.evaluate import evaluate
from tfake.cli.export import export
from tfake.cli.label import label
from tfake.cli.landmarks import landmarks
from tfake.cli.normalize import normalize
from tfake.cli.preprocess import preprocess
from tfake.cli.recognize import benchmark, recognize
from tfake.cli.synthesize import synthesize
from tfake.cli.temperatures import temperatures
from tfake.cli.thermalize import thermalize
from tfake.cli.train import train
from thermalgen.cli.shell import run


@click.group(
    commands=[
        curate,
        train,
        thermalize,
        synthesize,
        landmarks,
        evaluate,
        export,
        label,
        preprocess,
        temperatures,
        normalize,
        recognize,
        benchmark,
        demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="thermalgen")
def tfake() -> None:
    """Make thermal faces, find their landmarks, and read their temperatures. Try `tfake demo`."""


def main() -> None:
    run(tfake)
