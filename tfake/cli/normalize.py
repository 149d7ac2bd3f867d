"""`tfake normalize`."""

from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from tfake.cli import ambient
from thermalgen.cli.shell import PATH, report_problems


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--method", type=click.Choice(ambient.METHODS), default="maximin")
@click.option("--out", type=PATH, required=True, help="Folder for the results.")
@ambient.method_options
@ambient.reading_options
def normalize(source: Path, method: str, **given: Any) -> None:
    """Fit a normalization, and bring the faces of INPUT to one room temperature.

    It writes each face as an 80 x 60 float TIFF, a table of them, and the fitted normalizer.
    Without --reference, the room is the middle one of those that it was fitted on.
    """
    from tfake.inputs import output_folder
    from tfake.jobs.normalizing import write_normalized

    out, normalizer = given["out"], ambient.normalizer_of(method, given)
    assert normalizer is not None
    reader = ambient.reader_of(given, normalizer.NEEDS_DEGREES)
    by_subject = normalizer.NEEDS_SUBJECTS and not given["normalizer"]
    faces = reader.read(source, named=by_subject and not given["fit"])
    if not given["normalizer"]:
        (reader.read(given["fit"], by_subject) if given["fit"] else faces).fit(normalizer)
        defaulted = normalizer.NEEDS_DEGREES and given["reference"] is None
        if defaulted and (faces.ambient == normalizer.room()).all():
            raise UserError(
                f"all faces are from a room at {normalizer.room():g} °C: "
                "give the room to bring them to as --reference"
            )
    result = faces.normalized(normalizer)
    with output_folder(out):
        write_normalized(faces, result, normalizer, out)
    report_problems("No face found", faces.left_out)
    room = f" to {result.ambient[0]:g} °C" if normalizer.NEEDS_DEGREES else ""
    click.echo(f"Normalized {len(result.names)} faces{room}{faces.caveat}. See {out}")
