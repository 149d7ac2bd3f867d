"""`tfake temperatures`."""

from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from tfake.cli import ambient
from tfake.cli.finding import finding_options
from thermalgen.cli.shell import PATH, report_problems


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, required=True, help="Folder for the table and its plot.")
@ambient.reference_option
@click.option(
    "--normalizer", type=PATH, help="A file that `tfake normalize` saved, in place of maximin."
)
@finding_options
@ambient.room_options
def temperatures(model: str, source: Path, out: Path, **given: Any) -> None:
    """Read the forehead, inner eye corners, nose, cheeks and mouth of every face.

    INPUT is a radiometric image, a multi-page TIFF, an .npy stack, a FLIR .seq, or a folder of
    them. With --reference, readings are also normalized to that room. These are skin
    temperatures, not a medical measurement.
    """
    from dataset_curation.images.thermal import Calibration
    from tfake.ambient.arrays import require_degrees
    from tfake.inputs import list_inputs, output_folder
    from tfake.jobs.finding import see_all
    from tfake.jobs.temperatures import write_temperatures
    from tfake.landmarker import Landmarker

    inputs, rooms = list_inputs(source, out, given["metadata"]), ambient.rooms_of(given)
    normalizer = ambient.normalizer_of(None if given["reference"] is None else "maximin", given)
    if normalizer and not normalizer.NEEDS_DEGREES:
        raise UserError("block PCA does not give temperatures: fit another normalizer")
    if rooms.metadata:
        rooms.metadata.check_has_rooms()
        rooms.metadata.check_covers(inputs.values())
    landmarker, unreadable = Landmarker.from_pretrained(model), list[str]()
    settings = {key: given[key] for key in ("threshold", "min_face")}
    seen = see_all(
        landmarker, inputs, Calibration.among(given), unreadable, require_degrees, **settings
    )
    with output_folder(out):
        done = write_temperatures(seen, inputs, rooms, normalizer, out)
    report_problems("Unreadable", unreadable)
    report_problems("Left empty", list(done.problems.values()))
    click.echo(f"Read {done.faces} faces in {done.frames} frames. See {out}")
