"""`tfake preprocess`."""

from pathlib import Path
from typing import Any

import click

from thermalgen.cli.shell import PATH, calibration_options, report_problems


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, required=True, help="Folder for STEM~1.png to STEM~4.png.")
@calibration_options
def preprocess(source: Path, out: Path, **given: Any) -> None:
    """Filter thermal images for a landmarker that knows only RGB, as the paper does.

    Run that landmarker on the results. `tfake evaluate --predictions` averages the four.
    """
    from dataset_curation.images.thermal import THERMAL_SUFFIXES, Calibration
    from tfake.inputs import list_inputs, output_folder
    from tfake.jobs.preprocessing import preprocess_files

    inputs = list_inputs(source, out, suffixes=THERMAL_SUFFIXES)
    calibration = Calibration.among(given)
    with output_folder(out):
        unreadable = preprocess_files(inputs, calibration, out)
    report_problems("Unreadable", unreadable)
    click.echo(f"Wrote four versions of {len(inputs) - len(unreadable)} images to {out}")
