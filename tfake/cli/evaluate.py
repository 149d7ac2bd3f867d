"""`tfake evaluate`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from tfake.cli.finding import strategy_option, threshold_option
from thermalgen.cli.shell import PATH, json_option, refuse_options

_DISTRIBUTION = ["fid", "kid", "fd_dinov2", "kd_dinov2"]


@click.command()
@click.argument("data", type=PATH)
@click.option("--model", help="A landmarker or a thermalizer.")
@click.option("--predictions", type=PATH, help="Another tool's points: .pts files, CSV or JSON.")
@click.option("--style", "styles", multiple=True, help="Repeatable.  [default: all that fit]")
@click.option("--split", type=click.Choice(["train", "val", "test"]), default="test")
@click.option("--adapter", help="A label adapter. The images it was trained on are left out.")
@strategy_option
@threshold_option
@click.option(
    "--placements",
    type=click.IntRange(0),
    default=0,
    help="Place each image this many times in a 640 x 512 frame, turned and scaled at random.",
)
@click.option(
    "--seed", type=click.IntRange(0, 1 << 62), default=0, metavar="N", help="For --placements."
)
@click.option("--real", help="For a thermalizer: a style of real images to compare with.")
@click.option("--metrics", help=f"For --real: some of {','.join(_DISTRIBUTION)}.  [default: fid]")
@click.option(
    "--weights",
    type=(str, PATH),
    multiple=True,
    metavar="BACKBONE PATH",
    help="Weights for inception or dinov2.",
)
@click.option("--out", type=PATH, help="Folder for tables, curves and pictures.")
@json_option
def evaluate(data: Path, model: str | None, out: Path | None, as_json: bool, **given: Any) -> None:
    """Score a landmarker, another tool's landmarks, or a thermalizer on the curated DATA."""
    from dataset_curation.tables import as_text
    from tfake.inputs import output_folder
    from tfake.models.stored import kind_of
    from thermalgen.models.storage import find_model

    if bool(model) == bool(given["predictions"]):
        raise UserError("give either --model or --predictions")
    thermalizer = (
        model and not Path(model).is_file() and kind_of(find_model(model)) == "thermalizer"
    )
    with output_folder(out) if out else nullcontext():
        table = (_thermalizer if thermalizer else _landmarks)(data, model, out, given)
    click.echo(json.dumps(table, indent=1) if as_json else as_text(table))


def _landmarks(data: Path, model: Any, out: Path | None, given: dict[str, Any]) -> list[dict]:
    from tfake.evaluation.landmarks import Protocol, score_landmarks
    from tfake.evaluation.predictions import Predictions
    from tfake.evaluation.results import write_landmark_results
    from tfake.landmarker import Landmarker
    from tfake.models.adapter import Adapter

    refuse_options("landmarks", "real", "metrics", "weights")
    if not model:
        refuse_options("--predictions", "strategy")
    if not given["placements"]:
        refuse_options("images without --placements", "seed")
    method = Landmarker.from_pretrained(model) if model else Predictions(given["predictions"])
    adapter = Adapter.from_pretrained(given["adapter"]) if given["adapter"] else None
    protocol = Protocol(**{key: given[key] for key in Protocol.__annotations__})
    scored = score_landmarks(data, method, adapter, protocol)
    if scored.left_out:
        click.echo(f"Left out {scored.left_out} images that the adapter was trained on", err=True)
    if scored.incomparable:
        click.echo(
            f"{scored.incomparable} faces have no error: their points need an --adapter", err=True
        )
    if out:
        write_landmark_results(scored, out)
    return scored.table()


def _thermalizer(data: Path, model: Any, out: Path | None, given: dict[str, Any]) -> list[dict]:
    from tfake.evaluation.results import write_scores
    from tfake.evaluation.thermal import score_thermalizer
    from tfake.models.thermalizer import Thermalizer
    from thermalgen.evaluation.backbones import Backbones, load_backbones

    refuse_options("a thermalizer", "adapter", "strategy", "threshold", "placements", "seed")
    network, backbones = Thermalizer.from_pretrained(model), Backbones()
    if given["real"]:
        metrics = (given["metrics"] or "").replace(",", " ").lower().split() or ["fid"]
        for metric in sorted(set(metrics) - set(_DISTRIBUTION)):
            raise UserError(f"--metrics takes {', '.join(_DISTRIBUTION)}, not '{metric}'")
        backbones = load_backbones(metrics, dict(given["weights"]), 256, network.device)
        for metric, reason in backbones.absent.items():
            raise UserError(f"cannot compute {metric}: {reason}")
    else:
        refuse_options("a thermalizer without --real", "metrics", "weights")
    table, rows = score_thermalizer(
        network, data, given["styles"], given["split"], given["real"], backbones
    )
    if out:
        write_scores(table, rows, out)
    return table
