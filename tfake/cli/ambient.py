"""The options of every command that compares faces across rooms, and what is built from them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from thermalgen.cli.shell import PATH, POSITIVE, calibration_options, options, refuse_options

if TYPE_CHECKING:
    from tfake.ambient.collection import Reader
    from tfake.ambient.normalizer import Normalizer
    from tfake.ambient.rooms import Rooms

METHODS = ["maximin", "linear", "polynomial", "block-pca", "offset"]


def ambient(text: str) -> float | str:
    """An option's type."""
    return text if text in ("tags", "background") else float(text)


room_options = options(
    click.option("--metadata", type=PATH, help="A CSV with columns file, and ambient or subject."),
    click.option(
        "--ambient",
        type=ambient,
        metavar="CELSIUS",
        help="The room, where the table has none. `background` estimates it, and `tags` trusts "
        "even a camera's factory setting.  [default: the file's tags]",
    ),
    calibration_options,
)
reference_option = click.option(
    "--reference", type=float, help="The room to normalize to, in Celsius."
)
reading_options = options(
    click.option("--model", help="A landmarker, to align raw frames.  [default: they are aligned]"),
    room_options,
)
method_options = options(
    reference_option,
    click.option(
        "--block", type=POSITIVE, nargs=2, metavar="HEIGHT WIDTH", help="Of the 80 x 60 face."
    ),
    click.option(
        "--ratio", type=float, help="The share of variance that block-pca keeps.  [default: 0.9]"
    ),
    click.option(
        "--fit", type=PATH, help="Other faces to fit on, such as people seen in several rooms."
    ),
    click.option(
        "--normalizer", type=PATH, help="A file that `tfake normalize` saved, in place of fitting."
    ),
)
perfusion_option = click.option(
    "--perfusion", is_flag=True, help="Compare blood flow, not temperature."
)


def rooms_of(given: Mapping[str, Any]) -> "Rooms":
    from tfake.ambient.metadata import Metadata
    from tfake.ambient.rooms import Rooms

    return Rooms(given["ambient"], given["metadata"] and Metadata(given["metadata"]))


def reader_of(given: Mapping[str, Any], degrees: bool) -> "Reader":
    from dataset_curation.images.thermal import Calibration
    from tfake.ambient.collection import Reader

    landmarker = None
    if given["model"]:
        from tfake.landmarker import Landmarker

        landmarker = Landmarker.from_pretrained(given["model"])
    ignored = given["out"], given["metadata"]
    return Reader(Calibration.among(given), rooms_of(given), landmarker, degrees, ignored)


def normalizer_of(method: str | None, given: Mapping[str, Any]) -> "Normalizer | None":
    """The saved one, which is fitted, or else the named one, which is not yet."""
    from tfake.ambient.arrays import as_ambient
    from tfake.ambient.catalogue import load, named

    if given["normalizer"]:
        refuse_options("a saved --normalizer", "method", "reference", "block", "ratio", "fit")
        return load(given["normalizer"])
    if method is None:
        refuse_options("faces that are not normalized", "reference", "block", "ratio", "fit")
        return None
    if given["reference"] is not None:
        as_ambient(given["reference"], 1, "reference")
    return named(method, **{key: given.get(key) for key in ("reference", "block", "ratio")})
