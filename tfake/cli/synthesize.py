"""`tfake synthesize`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from thermalgen.cli import generating
from thermalgen.cli.curate import announce
from thermalgen.cli.shell import PATH, refuse_options

# Up to here, starting Ray and loading the model on each core takes longer than the work.
_FEW_FACES = 500
condition_option = click.option(
    "--condition",
    "conditions",
    type=click.Choice(["cold", "warm"]),
    multiple=True,
    help="The thermalizer's room.  [default: both]",
)
size_option = click.option(
    "--size",
    type=click.IntRange(16, 4096),
    help="The longer side to work at.  [default: the model's]",
)


@click.command()
@click.argument("model")
@click.argument("data", type=PATH)
@click.option("--faces", help="The style of RGB faces.  [default: the only one]")
@click.option("--name", help="The new style's name.  [default: thermalized, or generated-STYLE]")
@click.option("--out", help="The data folder or fsspec URL to add to.  [default: DATA]")
@condition_option
@size_option
@click.option("--style", help=f"For a ThermalGen model: {generating.STYLE_HELP}")
@generating.sampling_options
@click.option("--ray-address", help="A Ray cluster to work on.  [default: this machine]")
def synthesize(model: str, data: Path, name: str | None, out: str | None, **given: Any) -> None:
    """Add thermal copies of the RGB faces in DATA, with their masks and points.

    MODEL is a thermalizer, which gives simulated degrees, or a ThermalGen model, which gives
    relative intensity. The same command continues a stopped one.
    """
    import torch

    from dataset_curation.fanout import ray_mapper
    from dataset_curation.shards.manifest import Manifest
    from dataset_curation.storage import locate
    from tfake.jobs.synthesis import ByGenerator, ByThermalizer, Maker, rgb_style
    from tfake.jobs.synthesis import synthesize as run
    from tfake.models.stored import kind_of
    from thermalgen.models.lightning import find_checkpoint
    from thermalgen.models.storage import find_model
    from thermalgen.sampler import Sampling

    faces = rgb_style(data, given["faces"])
    # Found here, so that workers neither download it nor depend on this folder.
    path = (find_checkpoint(model) or find_model(model)).absolute()
    maker: Maker
    if kind_of(path) == "thermalizer":
        refuse_options("a thermalizer", "style", "added", "cfg", "steps", "solver", "seed")
        maker, default = ByThermalizer(path, given["conditions"], given["size"]), "thermalized"
    else:
        refuse_options("a ThermalGen model", "conditions")
        sampling = Sampling(given["style"], given["cfg"], given["steps"], given["solver"])
        added = tuple(each.absolute() for each in given["added"])
        maker = ByGenerator(path, sampling, added, given["seed"], given["size"])
        plain = "".join(c if c.isalnum() else "-" for c in given["style"] or "")
        default = f"generated-{plain}".strip("-")

    gpus, address = torch.cuda.device_count(), given["ray_address"]
    few = Manifest.of(data).styles[faces].count("train") <= _FEW_FACES
    alone = not address and (few or gpus == 1)
    with nullcontext(map) if alone else ray_mapper(address, 1 if address else gpus) as mapper:
        place = locate(out or data), name or default
        outcome = run(maker, data, faces, *place, mapper, given["batch_size"])
    announce(outcome, out or str(data))
