"""Whether one pair of files is usable, and the sample that it becomes."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataset_curation.alignment import shared_region
from dataset_curation.errors import UserError
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.preparation import (
    LoadedPair,
    Preparation,
    load_pair,
    members,
    prepared_members,
    read_pair,
)
from dataset_curation.shards.manifest import Rejection
from dataset_curation.similarity import signature
from dataset_curation.sources.listing import PairFiles

_MAX_INVALID = 0.05
_MAX_SATURATED = 0.9


@dataclass(slots=True)
class CheckedPair:
    """A usable pair. `meta` becomes its sample's JSON, and `size` is its files' bytes."""

    files: PairFiles
    preparation: Preparation
    meta: dict[str, Any]
    size: int
    rgb_shape: tuple[int, int]
    shape: tuple[int, int]
    plain: tuple[str | None, str | None]

    def align(self, matrix: np.ndarray) -> None:
        rows, columns = shared_region(matrix, self.shape)
        height, width = rows.stop - rows.start, columns.stop - columns.start
        self.meta |= {"height": height, "width": width, "alignment": matrix.tolist()}

    def members(self) -> dict[str, bytes]:
        """The sample's image files: the source bytes wherever nothing changes them."""
        (rgb, thermal), matrix = self.plain, self.meta.get("alignment")
        if rgb and thermal and self.rgb_shape == self.shape and matrix is None:
            content = read_pair(self.files)
            result = members((rgb, content[0]), (thermal, content[1]))
        else:
            # Three times the thermal size leaves enough detail for any zoom that is searched.
            detail = max(self.shape) * (3 if matrix else 1)
            pair = load_pair(self.files, self.preparation, max(detail, 65))
            content, result = pair.content, prepared_members(pair, matrix and np.array(matrix))
        if [digest(side) for side in content] != self.meta["digest"]:
            raise UserError(f"'{self.files.name}' changed while it was curated: run this again")
        return result


def check_pair(files: PairFiles, preparation: Preparation) -> CheckedPair | Rejection:
    try:
        pair = load_pair(files, preparation, at_least=64)
        _check_content(pair, preparation)
    except UserError as error:
        return Rejection(name=files.name, reason=str(error))
    meta = {
        "name": files.name,
        "source": files.rgb.name,
        **describe(pair.thermal, pair.shape),
        "preparation": preparation.model_dump(mode="json", exclude_defaults=True),
        "digest": [digest(side) for side in pair.content],
        "signature": signature(pair.rgb, pair.thermal),
    }
    size = sum(map(len, pair.content))
    return CheckedPair(files, preparation, meta, size, pair.rgb_shape, pair.shape, pair.plain)


def describe(thermal: ThermalImage, shape: tuple[int, int]) -> dict[str, Any]:
    """The part of a sample's JSON that says how to read its thermal file."""
    return {
        "height": shape[0],
        "width": shape[1],
        "unit": thermal.unit,
        "scale": thermal.scale,
        "offset": thermal.offset,
        "range": None if thermal.unit == "relative" else thermal.value_range(),
    }


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _check_content(pair: LoadedPair, preparation: Preparation) -> None:
    stored = pair.thermal.stored
    if preparation.zero_is_invalid and not stored.all():
        raise UserError("the thermal image has pixels of 0, which this dataset uses for no data")
    valid = stored[pair.thermal.valid] if stored.dtype.kind == "f" else stored
    if valid.size < (1 - _MAX_INVALID) * stored.size:
        raise UserError(
            f"the thermal image has no data in {1 - valid.size / stored.size:.0%} of it"
        )
    for side, values in (("RGB", pair.rgb), ("thermal", valid)):
        low, high = values.min(), values.max()
        # JPEG noise can move a flat 8-bit image by a level or two.
        if high - low <= (2 if values.dtype == np.uint8 else 0):
            raise UserError(f"the {side} image is blank")
        ceiling = 254 if values.dtype == np.uint8 else high
        # Deep sensors clip at whatever their range ends, so their own maximum stands for that.
        if high >= ceiling and np.count_nonzero(values >= ceiling) > _MAX_SATURATED * values.size:
            raise UserError(f"the {side} image is saturated")
