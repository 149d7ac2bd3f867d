"""`thermalgen demo`."""

from pathlib import Path

import click

from thermalgen.cli.shell import PATH


@click.command()
@click.option("--out", type=PATH, default="thermalgen-demo", help="Folder for all that it makes.")
def demo(out: Path) -> None:
    """Run the whole job on simulated scenes, with no download or GPU."""
    from thermalgen.demo.run import run_demo
    from thermalgen.evaluation.tables import as_text

    table = run_demo(out)
    click.echo(
        f"\n{as_text(table)}\n\n"
        "These scenes are simulated, so the scores say nothing about real cameras.\n"
        f"Open {out / 'sheet.png'} to see held-out scenes in both styles.\n"
        "Next, with real data:\n"
        "  thermalgen curate pairs --rgb RGB_DIR --thermal THERMAL_DIR --style NAME --out data"
    )
