"""`tfake landmarks`, and the commands that prepare or carry landmarks for other tools."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from tfake.cli.finding import finding_options, strategy_option
from thermalgen.cli.shell import PATH, POSITIVE, calibration_options, report_problems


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


@click.command()
@click.argument("model")
@click.option("--out", type=PATH, required=True, help="The .onnx file to write.")
def export(model: str, out: Path) -> None:
    """Write a landmarker's network, which reads one window at a time, as ONNX."""
    from tfake.jobs.export import export_onnx
    from tfake.landmarker import Landmarker

    export_onnx(Landmarker.from_pretrained(model, "cpu").network, out)
    click.echo(f"Wrote {out}")


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, required=True, help="Folder for STEM~1.png to STEM~4.png.")
@calibration_options
def preprocess(source: Path, out: Path, **given: Any) -> None:
    """Filter thermal images for a landmarker that knows only RGB, as the paper does.

    Run that landmarker on the results. `tfake evaluate --predictions` averages the four.
    """
    from dataset_curation.files import write_atomically
    from dataset_curation.images.rgb import encode_rgb
    from dataset_curation.images.thermal import THERMAL_SUFFIXES, Calibration, read_thermal
    from tfake.evaluation.preprocessing import rgb_stack
    from tfake.inputs import distinct_stems, list_inputs, output_folder

    stems = distinct_stems(list_inputs(source, out, suffixes=THERMAL_SUFFIXES))
    calibration, unreadable = Calibration.among(given), []
    with output_folder(out):
        for stem, path in stems.items():
            try:
                pictures = rgb_stack(read_thermal(path, calibration))
            except UserError as error:
                unreadable.append(str(error))
                continue
            for number, picture in enumerate(pictures, 1):
                write_atomically(out / f"{stem}~{number}.png", encode_rgb(picture, lossy=False)[1])
    if len(unreadable) == len(stems):
        raise UserError(unreadable[0])
    report_problems("Unreadable", unreadable)
    click.echo(f"Wrote four versions of {len(stems) - len(unreadable)} images to {out}")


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
