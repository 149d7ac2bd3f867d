"""Reading one pair of files: whether it is usable, and the sample that it becomes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from dataset_curation.errors import UserError
from dataset_curation.images.files import plain_extension, read_bytes
from dataset_curation.images.rgb import decode_rgb, encode_rgb
from dataset_curation.images.thermal import decode_thermal
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.pairs import PairFiles, printable

Decoded = TypeVar("Decoded")


@dataclass(frozen=True)
class CheckedPair:
    """A readable pair. `meta` becomes its sample's JSON, and `size` is its files' bytes."""

    files: PairFiles
    meta: dict[str, Any]
    size: int


def check_pair(files: PairFiles) -> CheckedPair | Rejection:
    try:
        rgb_bytes, rgb = _read(files.rgb, "RGB", decode_rgb)
        thermal_bytes, thermal = _read(files.thermal, "thermal", decode_thermal)
    except UserError as error:
        return Rejection(name=files.name, reason=str(error))
    meta = {
        "name": files.name,
        "height": rgb.shape[0],
        "width": rgb.shape[1],
        "unit": thermal.unit,
        "range": thermal.value_range() if thermal.unit == "counts" else None,
        "digest": [_digest(rgb_bytes), _digest(thermal_bytes)],
    }
    return CheckedPair(files, meta, len(rgb_bytes) + len(thermal_bytes))


def members_of(pair: CheckedPair) -> dict[str, bytes]:
    """The sample's image files: the source bytes where they can be, else a lossless copy."""
    rgb, thermal = pair.files.rgb.read_bytes(), pair.files.thermal.read_bytes()
    if [_digest(rgb), _digest(thermal)] != pair.meta["digest"]:
        raise UserError(f"pair '{pair.files.name}' changed while it was curated: run this again")
    rgb_extension, thermal_extension = plain_extension(rgb), plain_extension(thermal)
    if rgb_extension is None:
        rgb_extension, rgb = "png", encode_rgb(decode_rgb(rgb))
    if thermal_extension is None:
        thermal_extension, thermal = decode_thermal(thermal).encode()
    return {f"rgb.{rgb_extension}": rgb, f"thermal.{thermal_extension}": thermal}


def _read(path: Path, side: str, decode: Callable[[bytes], Decoded]) -> tuple[bytes, Decoded]:
    try:
        content = read_bytes(path)
        return content, decode(content)
    except UserError as error:
        raise UserError(f"{side} file {printable(path.name)} {error}") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
