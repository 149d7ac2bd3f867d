"""`tfake label`."""

from pathlib import Path

import click

from thermalgen.cli.shell import PATH, report_problems


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--model", type=PATH, required=True, help="MediaPipe's face_landmarker.task.")
@click.option("--out", type=PATH, required=True, help="The .npz to write, for `curate --dense`.")
def label(source: Path, model: Path, out: Path) -> None:
    """Label RGB faces with 478 points, using MediaPipe.

    By its privacy notice, MediaPipe sends Google usage metrics, but no images.
    """
    from dataset_curation.images.files import SUFFIXES
    from tfake.inputs import list_inputs
    from tfake.jobs.dense_labels import label_densely

    inputs = list_inputs(source, suffixes=SUFFIXES)
    missed = label_densely(inputs, model, out)
    report_problems("Left out", missed)
    click.echo(f"Wrote model-labelled points for {len(inputs) - len(missed)} images to {out}")
