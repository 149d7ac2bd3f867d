"""`tfake thermalize`."""

from pathlib import Path
from typing import Any

import click

from tfake.cli.synthesize import condition_option, size_option
from thermalgen.cli.shell import PATH, report_problems


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, required=True, help="Folder for cold/ and warm/.")
@condition_option
@size_option
def thermalize(model: str, source: Path, out: Path, **given: Any) -> None:
    """Make thermal images from RGB portraits of any size.

    They are 16-bit PNGs of simulated temperatures, from 20 to 40 °C. A STEM_seg.png beside an
    image removes its background.
    """
    from dataset_curation.images.files import SUFFIXES
    from tfake.inputs import list_inputs, output_folder
    from tfake.jobs.thermalizing import thermalize_files
    from tfake.models.thermalizer import Thermalizer

    inputs = list_inputs(source, out, suffixes=SUFFIXES)
    thermalizer = Thermalizer.from_pretrained(model)
    with output_folder(out):
        unreadable = thermalize_files(thermalizer, inputs, out, given["conditions"], given["size"])
    report_problems("Unreadable", unreadable)
    click.echo(
        f"Wrote {len(inputs) - len(unreadable)} results to {out}; {len(unreadable)} unreadable"
    )
