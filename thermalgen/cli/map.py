"""`thermalgen map`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from thermalgen.cli import generating
from thermalgen.cli.shell import PATH, metres


@click.command("map")
@click.argument("model")
@click.argument("source", metavar="IN.tif", type=PATH)
@click.option("--style", help=f"{generating.STYLE_HELP}  [default: none]")
@generating.sampling_options
@click.option("--bands", type=(int, int, int), metavar="R G B", help="Band numbers, from 1.")
@click.option(
    "--resolution", type=metres, help="Metres a pixel to work at.  [default: the style's]"
)
@generating.rendering_options
@click.option("--out", type=PATH, required=True, help="The GeoTIFF to write, on the input's grid.")
def map_(model: str, source: Path, style: str | None, out: Path, **given: Any) -> None:
    """Make a thermal map from an RGB map of any size.

    The same command resumes after a kill. Under `accelerate launch`, the ranks share the work.
    """
    from thermalgen.jobs.maps import MapJob
    from thermalgen.jobs.pictures import Rendering
    from thermalgen.training.launch import launched

    rendering = Rendering(given["bits"], given["palette"])
    with ExitStack() as held:
        with launched() as launch:
            pipe = generating.load_pipeline(model, given, launch.ranks.device)
            translator = generating.translator_for(pipe, style, given, tile=True)
            job = MapJob(translator, source, out, held, given["bands"] or (), given["resolution"])
            job.generate(launch.ranks)
        if launch.ranks.is_main:
            job.finish(rendering)
            click.echo(f"Wrote {out}")
