"""The options of every command that runs a landmarker."""

import click

from thermalgen.cli.shell import options

ABOVE_ZERO = click.FloatRange(min=0, min_open=True)
strategy_option = click.option(
    "--strategy",
    type=click.Choice(["search", "whole", "refine", "sliding"]),
    default="search",
    help="The last three are the paper's. whole and refine find one face at most.",
)
threshold_option = click.option(
    "--threshold",
    type=ABOVE_ZERO,
    help="The most doubt that a face may have.  [default: the model's]",
)
finding_options = options(
    threshold_option,
    click.option(
        "--min-face",
        type=ABOVE_ZERO,
        help="In pixels.  [default: 1/20 of the frame, or 1/11 for the paper's head]",
    ),
)
