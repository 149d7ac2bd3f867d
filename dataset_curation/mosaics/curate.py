"""Curating maps: survey their tiles, divide them by region, write them as blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
from rasterio._err import CPLE_BaseError
from rasterio.warp import transform

from dataset_curation.addition import Outcome, Target, adding
from dataset_curation.admission import Admission, Meta, admit
from dataset_curation.checks import digest
from dataset_curation.errors import UserError
from dataset_curation.fanout import Mapper
from dataset_curation.images.thermal import Calibration
from dataset_curation.mosaics.blocks import Block, survey
from dataset_curation.mosaics.grid import UNPLACED
from dataset_curation.mosaics.rasters import Mosaic, open_mosaic
from dataset_curation.mosaics.tiles import Tiling, footprints, overlapping, split_by_region
from dataset_curation.progress import progress_bar
from dataset_curation.splits import Split

PAPER_TILE, PAPER_STRIDE = 512, 35
MAX_TILES = 5_000_000
_USED: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True)
class Cut:
    """Tiles to take from a map. With no `split`, they are divided by region."""

    mosaic: Mosaic
    tiling: Tiling
    split: Split | None


def cut_orthomosaic(
    rgb: Sequence[Path],
    thermal: Path,
    split: Split | None = None,
    resolution: float | None = None,
    tile: int = PAPER_TILE,
    stride: float | None = None,
    calibration: Calibration = Calibration(),
) -> Cut:
    """`resolution` and `stride` are metres. The stride defaults to the paper's share of a tile."""
    mosaic = open_mosaic(rgb, thermal, resolution, calibration)
    grid = mosaic.grid
    pixels = stride / grid.resolution if stride else tile * PAPER_STRIDE / PAPER_TILE
    tiling = Tiling.within((0, 0, grid.height + 1, grid.width + 1), tile, max(round(pixels), 1))
    if not len(tiling):
        raise UserError(
            f"the rasters share only {grid.width} x {grid.height} pixels at {grid.resolution:g} m, "
            f"less than one tile of {tile}: choose a smaller --tile"
        )
    if len(tiling) > MAX_TILES:
        raise UserError(
            f"that is {len(tiling):,} tiles, over {MAX_TILES:,}: choose a larger --stride"
        )
    return Cut(mosaic, tiling, split)


def curate_cuts(
    cuts: Sequence[Cut], target: Target, mapper: Mapper, warnings: Sequence[str] = ()
) -> Outcome:
    target.check()
    work = [(cut, row) for cut in cuts for row in cut.tiling.blocks()]
    blocks: list[tuple[Block, Split | None]] = []
    total = sum(len(cut.tiling) for cut in cuts)
    with progress_bar("Surveying", total, unit="tile") as bar:
        surveyed = mapper(survey, [(cut.mosaic, row) for cut, row in work])
        for (cut, row), found in zip(work, surveyed, strict=True):
            blocks += [(block, cut.split) for block in found]
            bar.update(sum(map(len, row)))
    if not blocks:
        raise UserError("no tile has data in every pixel of both rasters: choose a smaller --tile")
    notes = list(warnings)
    if dropped := total - sum(len(block.corners) for block, _ in blocks):
        notes.append(
            f"{dropped} of {total} tiles touch missing data or are blank, and are left out"
        )

    with adding(target) as addition:
        # Every style counts: a day and a night map of one place teach the same ground.
        stored = addition.of_all_styles()
        if cuts[0].split is None:
            # How a map is divided depends on what is stored, so a repeat is known by the whole map.
            whole = digest(
                repr([(b.meta["digest"], b.meta["preparation"]) for b, _ in blocks]).encode()
            )
            earlier = [
                m for each in addition.stored.values() for m in each if m.get("map") == whole
            ]
            if earlier:
                return addition.commit(
                    Admission(present=sum(len(m["tiles"]) for m in earlier)), mapper
                )
            for block, _ in blocks:
                block.found["map"] = whole
            blocks = _divide([block for block, _ in blocks], stored, notes)
        admission = admit([block for block, _ in blocks], [s for _, s in blocks], addition.stored)
        for block, split in admission.new:
            stored[split].append(block.meta)
        admission.warnings += notes + _overlaps(admission.new, stored)
        return addition.commit(admission, mapper)


def _divide(
    blocks: Sequence[Block], stored: dict[Split, list[Meta]], notes: list[str]
) -> list[tuple[Block, Split | None]]:
    """Ground that stored tiles cover keeps their split, and the rest is divided anew."""
    ((crs, (_, squares)),) = footprints([block.meta for block in blocks]).items()
    splits = split_by_region(squares, ("val", "test"))
    claimed = np.array([overlapping(squares, _squares(stored[split], crs)) for split in _USED])
    if claimed.any():
        splits = np.select([claimed.sum(0) > 1, *claimed], ["gap", *_USED], splits)
        # A tile on new ground gives way to one on claimed ground, and otherwise train does.
        for ours, theirs in permutations(_USED, 2):
            weak = np.flatnonzero((splits == ours) & ~claimed.any(0))
            splits[weak[overlapping(squares[weak], squares[splits == theirs])]] = "gap"
        for ours, theirs in permutations(_USED, 2):
            rest = np.flatnonzero(splits == ours)
            splits[rest[overlapping(squares[rest], squares[splits == theirs])]] = "gap"
    if between := int((splits == "gap").sum()):
        notes.append(f"{between} tiles lie across the border of two splits, and are left out")
    if not (splits == "test").any():
        notes.append("the map is too small for a test region that no training tile overlaps")
    by_block = np.split(splits, np.cumsum([len(block.corners) for block in blocks])[:-1])
    divided: list[tuple[Block, Split | None]] = [
        (block.only(its == split), split)
        for block, its in zip(blocks, by_block, strict=True)
        for split in _USED
        if split in its
    ]
    if not divided:
        raise UserError("every tile lies across two of the stored splits: choose a smaller --tile")
    return divided


def _overlaps(new: Sequence[tuple[Block, Split]], stored: dict[Split, list[Meta]]) -> list[str]:
    warnings = []
    for split in ("val", "test") if new else ():
        count = sum(
            int(overlapping(squares, _squares(stored["train"], crs)).sum())
            for crs, (_, squares) in footprints(stored[split]).items()
        )
        if count:
            warnings.append(f"{count} {split} tiles overlap a training tile; the split is kept")
    return warnings


def _squares(metas: Sequence[Meta], crs: str) -> np.ndarray:
    """The samples' tiles in `crs`, whichever system they were cut in."""
    found = [np.empty((0, 3))]
    for its, (_, squares) in footprints(metas).items():
        if its != crs:
            if its.startswith(UNPLACED) or crs.startswith(UNPLACED):
                continue
            try:
                squares[:, :2] = np.transpose(transform(its, crs, squares[:, 0], squares[:, 1]))
            except CPLE_BaseError:  # They lie too far away for this system to express.
                continue
        found.append(squares[np.isfinite(squares).all(1)])
    return np.concatenate(found)
