"""`tfake curate`."""

from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from thermalgen.cli.curate import announce, output_options
from thermalgen.cli.shell import PATH, calibration_options

LAYOUT_NAMES = (
    "facesynthetics t-fake charlotte 300w sf-tl54 textures rgb thermal sejong tufts".split()
)


@click.command()
@click.argument("layout", type=click.Choice(LAYOUT_NAMES, case_sensitive=False), metavar="LAYOUT")
@click.argument("raw", type=PATH)
@output_options
@click.option("--style", help="A name for this set.  [default: LAYOUT]")
@click.option("--labels", type=PATH, help="The folder of masks and points, if it is not RAW.")
@click.option("--dense", type=PATH, help="478 points by file name: .npz, or T-FAKE's .pkl.")
@click.option("--split", type=click.Choice(["train", "val", "test"]), help="Put all in this split.")
@click.option(
    "--sizes",
    type=click.IntRange(0),
    nargs=3,
    metavar="TRAIN VAL TEST",
    help="Split by these numbers of images, in the order of their names.",
)
@calibration_options
def curate(layout: str, raw: Path, out: str, style: str | None, **given: Any) -> None:
    """Turn a face dataset, as it unpacks in RAW, into WebDataset shards.

    LAYOUT is facesynthetics, t-fake, charlotte, 300w, sf-tl54, sejong, tufts or textures. For
    your own images it is rgb or thermal, each with an optional STEM.pts and STEM_seg.png.
    """
    from dataset_curation.addition import Target
    from dataset_curation.curate import curate_listing
    from dataset_curation.faces.curate import curate_faces
    from dataset_curation.faces.layouts import PAIRED_LAYOUTS
    from dataset_curation.fanout import ray_mapper
    from dataset_curation.images.thermal import Calibration
    from dataset_curation.preparation import Preparation
    from dataset_curation.storage import locate

    calibration, place = Calibration.among(given), (locate(out), style or layout)
    extras = {key: given[key] for key in ("labels", "dense", "sizes") if given[key]}
    with ray_mapper(given["ray_address"]) as mapper:
        if layout not in PAIRED_LAYOUTS:
            extras |= {"split": given["split"], "calibration": calibration}
            outcome = curate_faces(layout, raw, Target(*place), mapper, **extras)
        elif extras:
            raise UserError(f"{layout} holds pairs without labels, so takes no --{min(extras)}")
        else:
            # Their 8-bit files have no common scale, and the authors stretch each one.
            target = Target(*place, scaling=None if calibration.unit else "image")
            listing = PAIRED_LAYOUTS[layout](raw, given["split"])
            as_published = Preparation(calibration=calibration, align=False)
            outcome = curate_listing(listing, target, as_published, mapper)
    announce(outcome, out)
