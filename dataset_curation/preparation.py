"""From a pair's two files to the two images that are stored: read, cropped and on one grid."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import TypeVar

import numpy as np

from dataset_curation.alignment import shared_region, warp_rgb
from dataset_curation.errors import UserError
from dataset_curation.images.files import Header, read_header
from dataset_curation.images.geometry import resize
from dataset_curation.images.rgb import decode_rgb, encode_rgb
from dataset_curation.images.thermal import Calibration, ThermalImage, decode_thermal
from dataset_curation.schema import Schema
from dataset_curation.sources.listing import PairFiles

Result = TypeVar("Result")


class Preparation(Schema):
    """`columns` is the range of both images to keep. `zero_is_invalid` drops a pair with a 0.

    `align` corrects every rig or none. Without it, those that are clearly misaligned are.
    """

    calibration: Calibration = Calibration()
    columns: tuple[int, int] | None = None
    zero_is_invalid: bool = False
    align: bool | None = None


@dataclass(frozen=True)
class LoadedPair:
    """The images may be shrunk, but the shapes are true. `plain` holds each side's extension if
    its bytes can be stored as they are."""

    content: tuple[bytes, bytes]
    rgb: np.ndarray
    thermal: ThermalImage
    rgb_shape: tuple[int, int]
    shape: tuple[int, int]
    plain: tuple[str | None, str | None]


def read_pair(files: PairFiles) -> tuple[bytes, bytes]:
    return named("RGB", files.rgb.name, files.rgb.read), named(
        "thermal", files.thermal.name, files.thermal.read
    )


def load_pair(
    files: PairFiles, preparation: Preparation, at_least: int | None = None
) -> LoadedPair:
    """`at_least` lets JPEGs decode smaller; up to 64, the thermal one too."""
    content = read_pair(files)
    at_least = None if preparation.columns else at_least
    suffix, shrink = PurePath(files.thermal.name).suffix, at_least is not None and at_least <= 64
    rgb = named("RGB", files.rgb.name, lambda: decode_rgb(content[0], at_least))
    thermal = named(
        "thermal",
        files.thermal.name,
        lambda: decode_thermal(content[1], suffix, preparation.calibration, shrink),
    )
    header = read_header(content[0])
    rgb_shape, plain_rgb = header.shape, header.extension
    shape, plain_thermal = thermal.stored.shape, None
    if thermal_header := picture_header(content[1], thermal):
        shape, plain_thermal = thermal_header.shape, thermal_header.extension
    if preparation.columns:
        kept = slice(*preparation.columns)
        if rgb_shape != shape or shape[1] < kept.stop:
            raise UserError(f"is not two images of one size, at least {kept.stop} pixels wide")
        rgb, thermal = rgb[:, kept], thermal.crop(slice(None), kept)
        rgb_shape = shape = thermal.stored.shape
        plain_rgb = plain_thermal = None
    return LoadedPair(content, rgb, thermal, rgb_shape, shape, (plain_rgb, plain_thermal))


def picture_header(content: bytes, thermal: ThermalImage) -> Header | None:
    """The header of the file that `thermal` came from, if that is an ordinary PNG or JPEG."""
    # Any other JPEG is a radiometric one, whose picture is not the data that was read.
    picture = content.startswith(b"\xff\xd8") and thermal.stored.dtype == np.uint8
    return read_header(content) if picture or content.startswith(b"\x89PNG") else None


def prepared_members(pair: LoadedPair, matrix: np.ndarray | None) -> dict[str, bytes]:
    """Thermal values are never resampled: the RGB comes to them, and they are at most cropped."""
    rgb, thermal, (plain_rgb, plain_thermal) = pair.rgb, pair.thermal, pair.plain
    if matrix is not None:
        region = shared_region(matrix, pair.shape)
        rgb, thermal = warp_rgb(rgb, matrix, pair.shape)[region], thermal.crop(*region)
        plain_rgb, plain_thermal = None, plain_thermal if rgb.shape[:2] == pair.shape else None
    elif pair.rgb_shape != pair.shape:
        rgb, plain_rgb = resize(rgb, *pair.shape), None
    lossy = read_header(pair.content[0]).lossy
    return members(
        (plain_rgb, pair.content[0]) if plain_rgb else encode_rgb(rgb, lossy),
        (plain_thermal, pair.content[1]) if plain_thermal else thermal.encode(),
    )


def members(rgb: tuple[str, bytes], thermal: tuple[str, bytes]) -> dict[str, bytes]:
    """A sample's files, from each side's extension and bytes."""
    return {f"rgb.{rgb[0]}": rgb[1], f"thermal.{thermal[0]}": thermal[1]}


def named(side: str, name: str, action: Callable[[], Result]) -> Result:
    try:
        return action()
    except UserError as error:
        raise UserError(f"{side} file {name} {error}") from None
