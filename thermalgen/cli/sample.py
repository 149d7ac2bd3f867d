"""`thermalgen sample`."""

from pathlib import Path

import click

from thermalgen.cli.shell import PATH, report_problems, sampling_options


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--style", help="One of the model's styles.  [default: unconditional]")
@sampling_options
@click.option("--out", type=PATH, required=True, help="Folder for the thermal PNGs.")
def sample(
    model: str,
    source: Path,
    style: str | None,
    cfg: float | None,
    steps: int,
    solver: str,
    seed: int,
    batch_size: int,
    out: Path,
) -> None:
    """Make thermal images from an RGB file or folder.

    MODEL is a folder or a Hub id. The output is relative intensity, not temperature.
    """
    from thermalgen.pipeline import Sampling, ThermalGenPipeline
    from thermalgen.sampling import plan_outputs, sample_files

    outputs = plan_outputs(source, out)
    pipe = ThermalGenPipeline.from_pretrained(model)
    if style is None and cfg not in (None, 1):
        raise click.UsageError(f"--cfg needs a --style to guide towards: {', '.join(pipe.styles)}")
    result = sample_files(pipe, outputs, Sampling(style, cfg, steps, solver), seed, batch_size)
    report_problems("Unreadable", result.unreadable)
    click.echo(f"Wrote {len(result.written)} images to {out}; {len(result.unreadable)} unreadable")
