"""`thermalgen evaluate` and `thermalgen sweep`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dataset_curation.errors import UserError
from thermalgen.cli.generating import load_pipeline, sampling_options
from thermalgen.cli.shell import PATH, POSITIVE, json_option, options, report_problems

if TYPE_CHECKING:
    from thermalgen.evaluation.evaluate import Protocol, Results

_protocol_options = options(
    click.option("--style", "styles", multiple=True, help="Score only this style. Repeatable."),
    click.option("--size", type=POSITIVE, help="Side in pixels.  [default: the model's, or 256]"),
    sampling_options,
    click.option(
        "--metrics",
        help="Beside psnr, ssim and hot: all, or some of lpips,fid,kid,lpips_vgg,fd_dinov2,"
        "kd_dinov2. Their weights are downloaded.  [default: the first three, if at hand]",
    ),
    click.option(
        "--weights",
        type=(str, PATH),
        multiple=True,
        metavar="BACKBONE PATH",
        help="Weights for alexnet, inception, vgg16 or dinov2.",
    ),
    click.option("--wandb", metavar="PROJECT", help="Also send the table and sheet to W&B."),
    click.option("--out", type=PATH, required=True, help="Folder for the tables and the report."),
    json_option,
)


@click.command()
@click.argument("data", type=PATH)
@click.option("--model", help="A generator, or a VAE to score its reconstructions.")
@click.option(
    "--predictions", type=PATH, help="A folder of another tool's images, matched by stem."
)
@click.option("--split", type=click.Choice(["val", "test"]), default="test", help="Choose on val.")
@click.option("--compare-guidance", is_flag=True, help="Add unconditional, conditional and guided.")
@_protocol_options
def evaluate(
    data: Path, model: str | None, predictions: Path | None, out: Path, **given: Any
) -> None:
    """Score a model or another tool's images, beside baselines."""
    from thermalgen.evaluation import evaluate as evaluation
    from thermalgen.evaluation.predictions import Predictions
    from thermalgen.evaluation.report import SCORES, check_folder
    from thermalgen.evaluation.subjects import generator_subject, vae_subject
    from thermalgen.models.loading import is_vae
    from thermalgen.pipeline import Sampling
    from thermalgen.training.launch import launched

    if model is None and predictions is None:
        raise UserError("give --model or --predictions to score")
    check_folder(out, SCORES)
    files = Predictions(predictions) if predictions else None
    with launched() as launch:
        ranks, subject = launch.ranks, None
        if model and not is_vae(model):
            sampling = Sampling(None, given["cfg"], given["steps"], given["solver"])
            pipe = load_pipeline(model, given, ranks.device)
            subject = generator_subject(pipe, sampling, given["seed"], given["compare_guidance"])
        elif given["compare_guidance"]:
            raise UserError("--compare-guidance needs a generator as --model")
        elif model:
            subject = vae_subject(model, ranks.device)
        results = evaluation.evaluate(data, subject, _protocol(given, given["split"]), ranks, files)
    if ranks.is_main:
        _publish(results, out, SCORES, given)


@click.command()
@click.argument("data", type=PATH)
@click.option("--model", required=True, help="A generator.")
@click.option("--scales", default="1,2,4,8,16", help="The guidance scales to try.")
@click.option("--by", help="The metric that chooses.  [default: the most perceptual one computed]")
@click.option(
    "--save", type=PATH, help="Write the model with its best scales here, or over itself."
)
@_protocol_options
def sweep(data: Path, model: str, scales: str, save: Path | None, out: Path, **given: Any) -> None:
    """Find each style's best guidance scale on the validation split."""
    from thermalgen.evaluation import evaluate as evaluation
    from thermalgen.evaluation.backbones import choose_metrics
    from thermalgen.evaluation.report import SWEEP, check_folder
    from thermalgen.evaluation.subjects import generator_subject
    from thermalgen.evaluation.sweep import best_scales, check_destination, store_scales
    from thermalgen.pipeline import Sampling
    from thermalgen.training.launch import launched

    try:
        values = [float(scale) for scale in scales.split(",")]
    except ValueError:
        raise UserError(f"--scales is numbers such as 1,2,4, not '{scales}'") from None
    if given["cfg"] is not None:
        raise UserError("a sweep takes --scales, not --cfg")
    if given["by"] and choose_metrics([given["by"]]):
        given["metrics"] = ",".join(filter(None, [given["metrics"], given["by"]]))
    check_folder(out, SWEEP)
    with launched() as launch:
        pipe = load_pipeline(model, given, launch.ranks.device)
        if save:
            check_destination(pipe.model, save)
        sampling = Sampling(None, None, given["steps"], given["solver"])
        subject = generator_subject(pipe, sampling, given["seed"], scales=values)
        results = evaluation.evaluate(data, subject, _protocol(given, "val", False), launch.ranks)
    if launch.ranks.is_main:
        _publish(results, out, SWEEP, given)
        best = best_scales(results.table, given["by"])
        for style, (scale, metric) in best.items():
            click.echo(f"{style}: guidance {scale:g} is best by {metric}", err=given["as_json"])
        if save:
            store_scales(pipe.model, {style: scale for style, (scale, _) in best.items()}, save)
            click.echo(f"Stored as the defaults of {save}", err=given["as_json"])


def _protocol(given: Mapping[str, Any], split: Any, baselines: bool = True) -> "Protocol":
    from thermalgen.evaluation.evaluate import Protocol

    plain = {key: given[key] for key in ("styles", "size", "seed", "batch_size")}
    metrics = (given["metrics"] or "").replace(",", " ").lower().split()
    return Protocol(
        split, metrics=metrics, weights=dict(given["weights"]), baselines=baselines, **plain
    )


def _publish(
    results: "Results", out: Path, names: dict[str, str], given: Mapping[str, Any]
) -> None:
    from thermalgen.evaluation.report import write_results
    from thermalgen.evaluation.tables import COLUMNS, as_json, as_text
    from thermalgen.training.tracking import log_table

    write_results(results, out, names)
    report_problems(
        "Predictions that are missing, unreadable or extra",
        results.unmatched,
        str(out / names["page"]),
    )
    for note in results.notes:
        click.echo(f"Note: {note}", err=True)
    if given["as_json"]:
        click.echo(as_json(results.table))
    else:
        click.echo(as_text(results.table))
        click.echo(f"Wrote {out / names['csv']} and {out / names['page']}")
    if given["wandb"]:
        log_table(out, given["wandb"], COLUMNS, results.table, out / names["sheet"])
