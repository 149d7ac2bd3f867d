"""A block of a map: one stored sample that lists the tiles inside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from rasterio.windows import Window

from dataset_curation.checks import describe, digest
from dataset_curation.images.rgb import encode_rgb
from dataset_curation.mosaics.rasters import Mosaic
from dataset_curation.mosaics.tiles import Tiling
from dataset_curation.preparation import members


@dataclass
class Block:
    """`corners` is (N, 2): the row and column in the map of each of its tiles.

    `found` is what the survey learnt of the pixels, and `meta` the sample's JSON.
    """

    mosaic: Mosaic
    tile: int
    corners: np.ndarray
    found: dict[str, Any]

    def __post_init__(self) -> None:
        grid, tile = self.mosaic.grid, self.tile
        (top, left), (bottom, right) = self.corners.min(0).tolist(), self.corners.max(0).tolist()
        height, width = bottom + tile - top, right + tile - left
        self._window = Window(left, top, width, height)
        # What a PNG of it would weigh, to within a factor of about two.
        self.size = 2 * height * width
        tiles = []
        for row, column in self.corners.tolist():
            x, y = grid.position(row + tile / 2, column + tile / 2)
            tiles.append({"top": row - top, "left": column - left, "x": x, "y": y})
        x, y = grid.position(top, left)
        place = f"{x} {y} {tile} {(self.corners - (top, left)).tolist()}"
        self.meta: dict[str, Any] = self.found | {
            "name": f"{self.mosaic.name}/{top}-{left}",
            "height": height,
            "width": width,
            # Both name the whole block, since maps may well share one side.
            "digest": [digest(f"{self.found['digest']} {place} {side}".encode()) for side in "ab"],
            "crs": grid.crs,
            "resolution": grid.resolution,
            "origin": [x, y],
            "tile": tile,
            "tiles": tiles,
        }

    def only(self, chosen: np.ndarray) -> "Block":
        return replace(self, corners=self.corners[chosen])

    def members(self) -> dict[str, bytes]:
        rgb, thermal, _ = self.mosaic.read(self._window)
        return members(encode_rgb(rgb, self.mosaic.lossy), thermal.encode())


def survey(work: tuple[Mosaic, Sequence[Tiling]]) -> list[Block]:
    """Read each block, and keep those of its tiles that have data in every pixel."""
    mosaic, tilings = work
    blocks = []
    for tiling in tilings:
        size, top, left = tiling.size, tiling.rows[0], tiling.columns[0]
        shape = tiling.rows[-1] + size - top, tiling.columns[-1] + size - left
        rgb, thermal, valid = mosaic.read(Window(left, top, shape[1], shape[0]))
        rows, columns = np.meshgrid(np.array(tiling.rows), np.array(tiling.columns), indexing="ij")
        y, x = rows.ravel() - top, columns.ravel() - left
        whole = _count(~valid, y, x, size, size) == 0
        if mosaic.thermal.warp:  # The published maps keep all of their listed tiles.
            whole &= _varies(rgb[..., 1], y, x, size) & _varies(thermal.stored, y, x, size)
        if whole.any():
            measured = replace(thermal, stored=thermal.stored[valid][None, ::7])
            found = describe(measured, shape) | {
                "preparation": mosaic.calibration.model_dump(mode="json", exclude_defaults=True),
                "digest": [digest(rgb.tobytes()), digest(thermal.stored.tobytes())],
            }
            blocks.append(Block(mosaic, size, np.column_stack([y + top, x + left])[whole], found))
    return blocks


def _varies(image: np.ndarray, y: np.ndarray, x: np.ndarray, size: int) -> np.ndarray:
    across = _count(image[:, 1:] != image[:, :-1], y, x, size, size - 1)
    return across + _count(image[1:] != image[:-1], y, x, size - 1, size) > 0


def _count(mask: np.ndarray, y: np.ndarray, x: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """How many pixels of `mask` are set in the rectangle at each corner."""
    sums = cv2.integral(mask.view(np.uint8))
    return sums[y + rows, x + columns] - sums[y, x + columns] - sums[y + rows, x] + sums[y, x]
