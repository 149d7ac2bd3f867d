"""The options of every command that samples, and what is built from them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from dataset_curation.errors import UserError
from thermalgen.cli.shell import PATH, POSITIVE, options

if TYPE_CHECKING:
    from thermalgen.jobs.translator import Translator
    from thermalgen.pipeline import ThermalGenPipeline

STYLE_HELP = "A name or number from `thermalgen styles`, or a blend such as day:0.7,night:0.3."
added_styles_option = click.option(
    "--add-style", "added", type=PATH, multiple=True, help="A style file to add. Repeatable."
)
sampling_options = options(
    added_styles_option,
    click.option("--cfg", type=float, help="Guidance scale.  [default: the style's own]"),
    click.option(
        "--steps", type=POSITIVE, help="dopri5 picks its own.  [default: 16, or 4 if distilled]"
    ),
    click.option("--solver", default="euler", help="euler, heun, midpoint or dopri5."),
    click.option("--seed", type=click.IntRange(0, 1 << 62), default=0, metavar="N"),
    click.option("--batch-size", type=POSITIVE, default=16),
)
tile_option = click.option("--tile", is_flag=True, help="Keep full resolution, through windows.")
rendering_options = options(
    click.option("--bits", type=click.Choice([8, 16]), default=8, help="Depth of the gray output."),
    click.option(
        "--palette",
        type=click.Choice(["inferno", "magma", "hot", "turbo"]),
        help="Colour for looking at, not for training on.",
    ),
)


def load_pipeline(model: str, given: Mapping[str, Any], device: Any = None) -> "ThermalGenPipeline":
    from thermalgen.pipeline import ThermalGenPipeline

    pipe = ThermalGenPipeline.from_pretrained(model, device)
    for path in given["added"]:
        pipe.add_style(path)
    return pipe


def translator_for(
    pipe: "ThermalGenPipeline", style: str | None, given: Mapping[str, Any], tile: bool
) -> "Translator":
    from thermalgen.jobs.translator import Translator
    from thermalgen.pipeline import Sampling

    if style is None and given["cfg"] not in (None, 1):
        raise UserError(f"--cfg needs a --style to guide towards: {', '.join(pipe.styles)}")
    sampling = Sampling(style, given["cfg"], given["steps"], given["solver"])
    return Translator(pipe, sampling, given["seed"], given["batch_size"], tile)
