"""`tfake recognize` and `tfake benchmark`."""

import json
from itertools import product
from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from tfake.cli import ambient
from thermalgen.cli.shell import PATH, POSITIVE, json_option, refuse_options, report_problems

_SUBJECTS = (
    "A subject is named by --metadata, a sub-folder, or the file name up to its first _ or -."
)


@click.command(epilog=_SUBJECTS)
@click.option("--gallery", type=PATH, required=True, help="Faces of the known people.")
@click.option(
    "--probe", "probes", type=PATH, required=True, multiple=True, help="Faces to name. Repeatable."
)
@click.option(
    "--normalize", "method", type=click.Choice(["none", *ambient.METHODS]), default="none"
)
@click.option(
    "--features",
    type=click.Choice(["pca", "dwt", "2dlda", "dwt-pca", "pca-lda"]),
    help="[default: pca-lda, or pca with under two images a subject]",
)
@click.option("--components", type=POSITIVE, help="How many to keep.")
@click.option("--drop", type=click.IntRange(0), default=0, help="First components to leave out.")
@ambient.perfusion_option
@ambient.method_options
@ambient.reading_options
@click.option("--out", type=PATH, help="Folder for each probe's match, and the CMC curve.")
@json_option
def recognize(
    gallery: Path, probes: tuple[Path, ...], method: str, as_json: bool, **given: Any
) -> None:
    """Match thermal faces against a gallery, and report how often that is right.

    Probes whose subject is not in the gallery count as unknown people, who should be rejected.
    """
    from tfake.ambient.features import Features
    from tfake.inputs import output_folder
    from tfake.jobs.recognition import recognize_faces

    normalizer = ambient.normalizer_of(None if method == "none" else method, given)
    perfusion = given["perfusion"]
    reader = ambient.reader_of(given, perfusion or bool(normalizer and normalizer.NEEDS_DEGREES))
    known, asked = reader.read(gallery), [reader.read(folder) for folder in probes]
    fitting = reader.read(given["fit"]) if given["fit"] else known
    for learnt, each in product((known, fitting), asked):
        learnt.check_apart(each)
    if normalizer and not given["normalizer"]:
        if normalizer.NEEDS_DEGREES and given["reference"] is None:
            normalizer.set_params(reference=known.middle_room())
        fitting.fit(normalizer, perfusion)
    features = Features(given["features"], given["components"], given["drop"])
    result = recognize_faces(known, asked, normalizer, features, perfusion)
    if given["out"]:
        with output_folder(given["out"]):
            result.write(given["out"])
    report_problems("No face found", [name for each in (known, *asked) for name in each.left_out])
    click.echo(json.dumps(result.scores, indent=1) if as_json else str(result))


@click.command(epilog=_SUBJECTS)
@click.option("--gallery", type=PATH, help="Faces of the known people.")
@click.option("--probe", type=PATH, help="Faces to name.")
@click.option(
    "--fit",
    type=PATH,
    help="People seen in several rooms, for the regressions.  [default: the gallery]",
)
@click.option(
    "--simulate",
    type=PATH,
    metavar="TABLE",
    help="In place of images, simulate people who respond to the room as those of this CSV do. "
    "Its columns are subject, ambient, forehead, cheek, eye, nose, mouth and chin.",
)
@click.option(
    "--seed", type=click.IntRange(0, 1 << 62), default=0, metavar="N", help="For --simulate."
)
@ambient.perfusion_option
@ambient.reading_options
@click.option("--out", type=PATH, required=True, help="Folder for the tables and their plots.")
@json_option
def benchmark(as_json: bool, **given: Any) -> None:
    """Repeat the normalization chapter's Tables 3 to 8 on a dataset."""
    from dataset_curation.images.thermal import Calibration
    from dataset_curation.tables import as_text
    from tfake.ambient.tables import run_tables
    from tfake.demo.rooms import RoomResponse
    from tfake.demo.study import simulate_study
    from tfake.inputs import output_folder

    with output_folder(given["out"]):
        if given["simulate"]:
            reading = "gallery", "probe", "fit", "model", "metadata", "ambient"
            refuse_options("--simulate", *reading, *Calibration.model_fields)
            sets = simulate_study(RoomResponse.fit(given["simulate"]), given["seed"])
            data = "simulated"
        elif given["gallery"] and given["probe"]:
            refuse_options("real images", "seed")
            reader = ambient.reader_of(given, given["perfusion"])
            gallery, probes = reader.read(given["gallery"]), reader.read(given["probe"])
            sets = gallery, probes, reader.read(given["fit"]) if given["fit"] else gallery
            data = "measured" + max(each.caveat for each in sets)
        else:
            raise UserError("give --gallery and --probe, or --simulate")
        results = run_tables(*sets, given["perfusion"])
        results.rows = [row | {"data": data} for row in results.rows]
        results.write(given["out"], f"{len(sets[1].names)} probes, {data}")
    report_problems(
        "No face found", list(dict.fromkeys(name for each in sets for name in each.left_out))
    )
    report_problems("Skipped", results.skipped)
    click.echo(json.dumps(results.rows, indent=1) if as_json else as_text(results.rows))
