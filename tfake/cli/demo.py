"""`tfake demo`."""

from pathlib import Path

import click

from thermalgen.cli.shell import PATH


@click.command()
@click.option("--out", type=PATH, default="tfake-demo", help="Folder for all that it makes.")
def demo(out: Path) -> None:
    """Run the whole chain on simulated faces, with no download or GPU."""
    from dataset_curation.tables import as_text
    from tfake.demo.run import run_demo

    click.echo(
        f"\n{as_text(run_demo(out))}\n\n"
        "These faces are simulated, so the scores say nothing about real cameras.\n"
        f"Open {out / 'sheet.png'} to see unseen faces, and {out / 'temperatures'} for readings.\n"
        "Next, with real data:\n"
        "  tfake curate facesynthetics FACESYNTHETICS_DIR --out data"
    )
