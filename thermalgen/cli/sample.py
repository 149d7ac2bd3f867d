"""`thermalgen sample`."""

from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from thermalgen.cli import generating
from thermalgen.cli.shell import PATH, report_problems


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--style", "styles", multiple=True, help=f"{generating.STYLE_HELP}  [default: none]")
@generating.sampling_options
@generating.tile_option
@generating.rendering_options
@click.option(
    "--samples", type=click.IntRange(1, 1000), default=1, help="Also their mean and spread."
)
@click.option("--sheet", is_flag=True, help="Lay out the styles, or all, against guidance scales.")
@click.option("--out", type=PATH, required=True, help="Folder for the results.")
def sample(
    model: str, source: Path, styles: tuple[str, ...], sheet: bool, out: Path, **given: Any
) -> None:
    """Make thermal images from an RGB image, a video, or a folder of them.

    MODEL is a folder, a Hub id or a .ckpt. The output is relative intensity, not temperature.
    """
    from thermalgen.jobs.images import Wanted, plan_outputs, sample_files
    from thermalgen.jobs.pictures import Rendering

    if sheet and (given["cfg"] is not None or given["samples"] > 1):
        raise UserError(
            "--sheet shows one sample at each of its own scales: drop --cfg and --samples"
        )
    if len(styles) > 1 and not sheet:
        raise UserError(
            "give one --style, or a blend such as a:0.5,b:0.5; only --sheet takes several"
        )
    rendering = Rendering(given["bits"], given["palette"])
    # Planned before the model loads, which may mean a download.
    outputs = plan_outputs(source, out, Wanted(rendering, given["samples"], ["any"] * sheet))
    pipe = generating.load_pipeline(model, given)
    first, *_ = [generating.translator_for(pipe, s, given, given["tile"]) for s in styles or [None]]
    wanted = Wanted(rendering, given["samples"], (styles or pipe.styles) if sheet else ())
    result = sample_files(first, outputs, wanted)
    report_problems("Unreadable", result.unreadable)
    click.echo(f"Wrote {result.written} results to {out}; {len(result.unreadable)} unreadable")
