"""`thermalgen curate`."""

from pathlib import Path
from typing import Any

import click

from thermalgen.cli.shell import PATH, report_problems


@click.group()
def curate() -> None:
    """Turn raw images into WebDataset shards."""


@curate.command()
@click.option("--rgb", type=PATH, required=True, help="Folder of RGB images.")
@click.option("--thermal", type=PATH, required=True, help="Folder of thermal images.")
@click.option("--style", required=True, help="A name for this camera or look.")
@click.option("--out", type=PATH, required=True, help="The data folder to make or add to.")
@click.option(
    "--split",
    type=click.Choice(["train", "val", "test"]),
    help="Put every pair in this split.  [default: divide them by blocks of frames]",
)
@click.option("--ray-address", help="A Ray cluster to work on.  [default: an embedded one]")
def pairs(
    rgb: Path, thermal: Path, style: str, out: Path, split: Any, ray_address: str | None
) -> None:
    """Add two folders whose files match by stem."""
    from dataset_curation.curate import curate_pairs
    from dataset_curation.fanout import ray_mapper
    from dataset_curation.shards.manifest import MANIFEST

    with ray_mapper(ray_address) as mapper:
        outcome = curate_pairs(rgb, thermal, style, out, split, mapper)
    problems = [f"{each.name}: {each.reason}" for each in outcome.rejections]
    report_problems("Rejected", problems, rest=str(out / MANIFEST))
    splits = ", ".join(f"{count} {name}" for name, count in outcome.added.items())
    click.echo(
        f"{style}: added {sum(outcome.added.values())} pairs to {out}{splits and f' ({splits})'}; "
        f"{outcome.present} were there already; {len(problems)} rejected"
    )
    if "gap" in outcome.added:
        click.echo("Gap frames separate the splits. They are kept, but not trained on or scored.")
    if outcome.window:
        low, high = outcome.window
        click.echo(
            f"Raw counts are stored whole. Models see {low:g} to {high:g} as black to white."
        )
