"""`tfake export`."""

from pathlib import Path

import click

from thermalgen.cli.shell import PATH


@click.command()
@click.argument("model")
@click.option("--out", type=PATH, required=True, help="The .onnx file to write.")
def export(model: str, out: Path) -> None:
    """Write a landmarker's network, which reads one window at a time, as ONNX."""
    from tfake.jobs.export import export_onnx
    from tfake.landmarker import Landmarker

    export_onnx(Landmarker.from_pretrained(model, "cpu").network, out)
    click.echo(f"Wrote {out}")
