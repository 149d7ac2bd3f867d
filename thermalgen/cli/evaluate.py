"""`thermalgen evaluate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from thermalgen.cli.generating import load_pipeline, sampling_options
from thermalgen.cli.shell import PATH, POSITIVE


@click.command()
@click.argument("data", type=PATH)
@click.option("--model", required=True, help="A folder or a Hub id.")
@click.option("--split", type=click.Choice(["val", "test"]), default="test", help="Choose on val.")
@click.option("--style", "styles", multiple=True, help="Score only this style. Repeatable.")
@click.option("--size", type=POSITIVE, help="Side in pixels.  [default: the trained size]")
@sampling_options
@click.option("--out", type=PATH, required=True, help="Folder for scores.csv and sheet.png.")
def evaluate(
    data: Path,
    model: str,
    split: Any,
    styles: tuple[str, ...],
    size: int | None,
    out: Path,
    **given: Any,
) -> None:
    """Score a model beside a control and baselines.

    The control, shuffled_rgb, is the same model given another scene's RGB. Only the margin over
    it shows that the model uses its input.
    """
    from thermalgen.evaluation import evaluate as evaluation
    from thermalgen.pipeline import Sampling
    from thermalgen.training.launch import launched

    sampling = Sampling(None, given["cfg"], given["steps"], given["solver"])
    protocol = evaluation.Protocol(
        split, styles, size, sampling, given["seed"], given["batch_size"]
    )
    with launched() as launch:
        pipe = load_pipeline(model, given, launch.ranks.device)
        table = evaluation.evaluate(data, pipe, protocol, out, launch.ranks)
        launch.ranks.say(
            f"{format_scores(table)}\nWrote {out / 'scores.csv'} and {out / 'sheet.png'}"
        )


def format_scores(table: Sequence[Mapping[str, Any]]) -> str:
    width = max(len("style"), *(len(row["style"]) for row in table))
    lines = [f"{'style':{width}}  {'method':14}  {'n':>5}  {'psnr':>6}  {'ssim':>6}"]
    line = "{style:{width}}  {method:14}  {n:5d}  {psnr:6.2f}  {ssim:6.3f}"
    return "\n".join(lines + [line.format(width=width, **row) for row in table])
