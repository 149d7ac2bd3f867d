"""`thermalgen convert`."""

from pathlib import Path
from typing import Any

import click

from thermalgen.cli import generating
from thermalgen.cli.curate import announce
from thermalgen.cli.shell import PATH, report_problems


@click.command()
@click.argument("model")
@click.argument("dataset", type=PATH)
@click.option("--style", "styles", multiple=True, help=f"{generating.STYLE_HELP} Repeatable.")
@generating.sampling_options
@generating.tile_option
@click.option("--shards", type=PATH, help="Also add the pairs and labels to this data folder.")
@click.option("--out", type=PATH, required=True, help="Gets one dataset for each style.")
def convert(
    model: str, dataset: Path, styles: tuple[str, ...], shards: Path | None, out: Path, **given: Any
) -> None:
    """Turn a YOLO, COCO, Pascal VOC or plain RGB dataset into a thermal one.

    The same command resumes after a kill. Under `accelerate launch`, the ranks share the work.
    """
    from dataset_curation.addition import Target
    from thermalgen.jobs.labelled import convert as conversion
    from thermalgen.jobs.labelled.shards import write_shards
    from thermalgen.training.launch import launched

    inventory = conversion.take_inventory(dataset, out)
    kinds = " and ".join(sorted(inventory.formats)) or "plain folders"
    with launched() as launch:
        ranks = launch.ranks
        pipe = generating.load_pipeline(model, given, ranks.device)
        each = [generating.translator_for(pipe, s, given, given["tile"]) for s in styles or [None]]
        translators = {conversion.folder_name(translator): translator for translator in each}
        targets = (
            {name: Target(shards, name.replace("+", "_")) for name in translators} if shards else {}
        )
        for target in targets.values():
            target.check()
        for name, translator in translators.items():
            unreadable = conversion.convert(translator, inventory, out, ranks)
            count = len(inventory.photographs) - len(unreadable)
            ranks.say(
                f"{out / name}: {count} images ({kinds}); {len(unreadable)} unreadable; "
                f"{inventory.masks} masks carried over"
            )
    if not ranks.is_main:
        return
    report_problems("Unreadable, and left out with their labels", unreadable)
    report_problems("Labels left out", inventory.missing)
    for name, target in targets.items():
        outcome = write_shards(inventory, out / name, target, translators[name].facts())
        announce(outcome, str(shards))
