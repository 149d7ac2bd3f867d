"""`tfake landmarks`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from tfake.cli.finding import finding_options, strategy_option
from thermalgen.cli.shell import (
    PATH,
    POSITIVE,
    calibration_options,
    refuse_options,
    report_problems,
)


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, required=True, help="Folder for the results.")
@strategy_option
@finding_options
@click.option("--adapter", help="A label adapter, to write points of another convention.")
@click.option("--points", type=POSITIVE, help="Which convention, if the adapter has several.")
@click.option("--overlays/--no-overlays", default=True, help="Also draw the points.")
@calibration_options
def landmarks(model: str, source: Path, out: Path, overlays: bool, **given: Any) -> None:
    """Find faces in a thermal or RGB image, a video, a sequence, or a folder of them.

    MODEL is a folder, a Hub id, or the T-FAKE authors' 70.pt or 478.pt.
    """
    from dataset_curation.images.thermal import Calibration
    from tfake.inputs import list_inputs, output_folder
    from tfake.jobs.finding import see_all
    from tfake.jobs.landmarks import write_landmarks
    from tfake.landmarker import Landmarker
    from tfake.models.adapter import Adapter

    if given["strategy"] != "search":
        refuse_options(f"--strategy {given['strategy']}", "min_face")
    inputs = list_inputs(source, out)
    calibration = Calibration.among(given)
    unreadable = list[str]()
    landmarker = Landmarker.from_pretrained(model)
    settings = {key: given[key] for key in ("strategy", "threshold", "min_face")}
    seen = see_all(landmarker, inputs, calibration, unreadable, **settings)
    points = landmarker.description.shape.points
    if given["adapter"]:
        adapter = Adapter.from_pretrained(given["adapter"])
        points = adapter.target(given["points"])
        seen = (replace(s, faces=[adapter.adapt_face(f, points) for f in s.faces]) for s in seen)
    elif given["points"] not in (None, points):
        raise UserError(f"this model gives {points} points: others need an --adapter")
    with output_folder(out):
        frames, faces = write_landmarks(seen, points, out, overlays)
    report_problems("Unreadable", unreadable)
    click.echo(
        f"Found {faces} faces in {frames} frames; {len(unreadable)} files unreadable. See {out}"
    )
