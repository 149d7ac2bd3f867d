"""`thermalgen curate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dataset_curation.errors import UserError
from thermalgen.cli.shell import PATH, calibration_options, metres, options, report_problems

if TYPE_CHECKING:
    from dataset_curation.addition import Outcome, Target

output_options = options(
    click.option("--out", required=True, help="The data folder or fsspec URL to make or add to."),
    click.option("--ray-address", help="A Ray cluster to work on.  [default: an embedded one]"),
)
_style = options(
    click.option("--style", required=True, help="A name for this camera or look."),
    click.option(
        "--split",
        type=click.Choice(["train", "val", "test"]),
        help="Put everything in this split, where it would otherwise be divided.",
    ),
)
_scaling = options(
    click.option(
        "--scaling",
        type=click.Choice(["dataset", "image"]),
        help="Whose percentiles become black and white.  [default: dataset; 8 bits unscaled]",
    ),
    click.option(
        "--window", type=(float, float), metavar="LOW HIGH", help="A fixed range instead."
    ),
)


@click.group()
def curate() -> None:
    """Turn raw images into WebDataset shards."""


@curate.command()
@click.option("--rgb", type=PATH, required=True, help="Folder of RGB images.")
@click.option(
    "--thermal", type=PATH, required=True, help="Folder of thermal files; may be the same."
)
@_style
@output_options
@click.option("--rgb-suffix", help="The RGB stems' ending, if not a usual one such as _rgb or _W.")
@click.option("--thermal-suffix", help="The thermal stems' ending, if not such as _tir or _T.")
@click.option(
    "--align/--no-align",
    default=None,
    help="Correct every rig's misalignment, or none.  [default: those that are flagged]",
)
@_scaling
@calibration_options
def pairs(rgb: Path, thermal: Path, align: bool | None, **given: Any) -> None:
    """Add two folders whose files match by stem."""
    from dataset_curation.curate import curate_listing
    from dataset_curation.fanout import ray_mapper
    from dataset_curation.images.thermal import Calibration
    from dataset_curation.preparation import Preparation
    from dataset_curation.sources.pairs import list_pairs

    preparation = Preparation(calibration=Calibration.among(given), align=align)
    listing = list_pairs(rgb, thermal, given["split"], given["rgb_suffix"], given["thermal_suffix"])
    with ray_mapper(given["ray_address"]) as mapper:
        announce(curate_listing(listing, _target(given), preparation, mapper), given["out"])


@curate.command()
@click.option(
    "--rgb",
    type=PATH,
    required=True,
    multiple=True,
    help="An RGB raster, or given three times: red, green, blue.",
)
@click.option("--thermal", type=PATH, required=True, help="A thermal raster.")
@_style
@output_options
@click.option("--resolution", type=metres, help="Metres a pixel.  [default: the coarser file's]")
@click.option("--tile", type=click.IntRange(16, 4096), default=512, help="A tile's side in pixels.")
@click.option("--stride", type=metres, help="Metres between tiles.  [default: 35/512 of a tile]")
@_scaling
@calibration_options
def orthomosaic(rgb: tuple[Path, ...], thermal: Path, **given: Any) -> None:
    """Add tiles of two georeferenced maps."""
    from dataset_curation.fanout import ray_mapper
    from dataset_curation.images.thermal import Calibration
    from dataset_curation.mosaics.curate import curate_cuts, cut_orthomosaic

    shape = {key: given[key] for key in ("split", "resolution", "tile", "stride")}
    cut = cut_orthomosaic(rgb, thermal, **shape, calibration=Calibration.among(given))
    with ray_mapper(given["ray_address"]) as mapper:
        announce(curate_cuts([cut], _target(given), mapper), given["out"])


@curate.command()
@click.argument("name")
@click.argument("raw", type=PATH)
@output_options
@click.option("--align", is_flag=True, help="Correct each rig's measured misalignment.")
def dataset(name: str, raw: Path, align: bool, **given: Any) -> None:
    """Add a published dataset from its unpacked download. See `thermalgen datasets`."""
    from dataset_curation.datasets import curate_dataset
    from dataset_curation.fanout import ray_mapper
    from dataset_curation.sources.catalogue import find_dataset

    name, entry = find_dataset(name)
    if align and entry.maps:
        raise UserError(f"--align is for pairs of frames, and {name} is made of registered maps")
    with ray_mapper(given["ray_address"]) as mapper:
        target = _target(given | {"style": name})
        announce(curate_dataset(entry, raw, target, mapper, align), given["out"])


@curate.command("all")
@click.argument("root", metavar="RAW_ROOT", type=PATH)
@output_options
def every(root: Path, **given: Any) -> None:
    """Add each published dataset that has a folder in RAW_ROOT."""
    from dataset_curation.datasets import AbsentError, curate_dataset, find_downloads
    from dataset_curation.fanout import ray_mapper
    from dataset_curation.sources.catalogue import catalogue

    done, failed = [], []
    with ray_mapper(given["ray_address"]) as mapper:
        for name, raw in find_downloads(root):
            try:
                target = _target(given | {"style": name})
                announce(curate_dataset(catalogue()[name], raw, target, mapper), given["out"])
                done.append(name)
            except AbsentError as error:
                click.echo(f"Skipped: {error}", err=True)
            except UserError as error:
                failed.append(f"{name}: {error}")
    if failed:
        raise UserError("; ".join(failed))
    if not done:
        raise UserError(f"no folder in {root} holds a dataset that `thermalgen datasets` lists")
    if absent := [name for name in catalogue() if name not in done]:
        click.echo(f"Not present: {', '.join(absent)}")


@curate.command()
@click.argument("folder", type=PATH)
@_style
@output_options
def shards(folder: Path, **given: Any) -> None:
    """Add tars of <key>.color.png and <key>.thermal.png, as the paper's authors write them.

    Without --split, folders named train, val or test decide, and both of the last mean test.
    """
    from dataset_curation.curate import curate_listing
    from dataset_curation.fanout import ray_mapper
    from dataset_curation.images.files import list_images
    from dataset_curation.preparation import Preparation
    from dataset_curation.sources.archives import list_archives

    listing = list_archives(list_images(folder, {".tar"}), given["split"])
    as_published = Preparation(align=False)
    with ray_mapper(given["ray_address"]) as mapper:
        announce(curate_listing(listing, _target(given), as_published, mapper), given["out"])


def _target(given: dict[str, Any]) -> "Target":
    from dataset_curation.addition import Target
    from dataset_curation.storage import locate

    return Target(locate(given["out"]), given["style"], given.get("scaling"), given.get("window"))


def announce(outcome: "Outcome", out: str) -> None:
    from dataset_curation.report.page import REPORT

    report = f"{out.rstrip('/')}/{REPORT}"
    problems = [f"{each.name}: {each.reason}" for each in outcome.rejections]
    report_problems("Rejected", problems, rest=report)
    for warning in outcome.warnings:
        click.echo(f"Warning: {outcome.style}: {warning}", err=True)
    splits = ", ".join(f"{count} {name}" for name, count in outcome.added.items())
    noun = "pairs" if outcome.stored.kind == "pairs" else "images"
    lines = [
        f"{outcome.style}: added {sum(outcome.added.values())} {noun}{splits and f' ({splits})'}; "
        f"{outcome.present} were there already; {len(problems)} rejected"
    ]
    if "gap" in outcome.added:
        lines.append("Gap frames separate the splits. They are kept, but not trained on or scored.")
    if outcome.stored.scaling != "none" and (window := outcome.stored.window):
        unit = outcome.stored.unit
        lines.append(f"Models see {window[0]:g} to {window[1]:g} ({unit}) as black to white.")
    for rig in outcome.rigs:
        apart = "" if rig.error is None else f" ({rig.error} px apart)"
        lines.append(f"{rig.name}: {rig.verdict}{apart}")
    click.echo("\n  ".join([*lines, *outcome.stored.terms, f"Report: {report}"]))
