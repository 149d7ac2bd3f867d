"""The four satellite-aerial sets: PNG maps that share pixel coordinates, and their regions."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import rasterio.shutil
from ruamel.yaml import YAML, YAMLError

from dataset_curation.errors import UserError
from dataset_curation.fanout import Mapper
from dataset_curation.mosaics.curate import PAPER_STRIDE, PAPER_TILE, Cut
from dataset_curation.mosaics.grid import UNPLACED, Grid
from dataset_curation.mosaics.opening import opened
from dataset_curation.mosaics.rasters import Layer, Mosaic
from dataset_curation.mosaics.tiles import Tiling
from dataset_curation.schema import Schema
from dataset_curation.sources.catalogue import Dataset
from dataset_curation.splits import Split

CONFIG = "folder_config.yml"
_UNRELEASED = "not_released_data.png"
Region = tuple[int, int, int, int]


class _Group(Schema):
    name: str
    maps: list[str]
    valid_regions: list[Region]


@dataclass(frozen=True)
class MapFiles:
    satellite: Path
    thermal: Path
    tiling: Tiling
    split: Split


def list_maps(dataset: Dataset, config: Path) -> tuple[list[MapFiles], list[str]]:
    """The dataset's maps that are on disk, and a warning for each of the others."""
    try:
        groups = YAML(typ="safe").load(config.read_bytes())
    except YAMLError as error:
        raise UserError(f"{config} is not valid YAML: {error}") from None

    def find(key: str, index: int, split: Split) -> tuple[Path, Region]:
        group = _Group.parse(groups.get(key), f"{config}: {key}")
        if index >= min(len(group.maps), len(group.valid_regions)):
            raise UserError(f"{config} has no map and region number {index} under {key}")
        name = group.maps[index]
        # One image serves two splits. Its other name is a link, which unpacking may have lost.
        half = "_train" if split == "train" else "_val"
        names = [name, name.replace("_train_val", half), name.replace("_train_val", "_train")]
        names.append(name.replace("_val", "_train"))
        paths = [config.parent / "maps" / group.name / each for each in names]
        found = (path for path in paths if path.is_file() and path.stat().st_size > 256)
        return next(found, paths[0]), group.valid_regions[index]

    maps: list[MapFiles] = []
    warnings = []
    if not isinstance(groups, dict) or dataset.map_group not in groups:
        return maps, [f"{config.name} lists no {dataset.map_group}"]
    for pair in dataset.maps:
        assert dataset.map_group is not None
        thermal, region = find(dataset.map_group, pair.thermal, pair.split)
        satellite, outer = find("satellite", pair.satellite, pair.split)
        tiling = Tiling.within(region, PAPER_TILE, PAPER_STRIDE)
        tiles = f"{len(tiling)} {pair.split} tiles"
        if _UNRELEASED in (thermal.name, satellite.name):
            warnings.append(f"the map of {tiles} was never released")
        elif missing := [path.name for path in (thermal, satellite) if not path.is_file()]:
            warnings.append(f"{missing[0]}, with {tiles}, is missing")
        else:
            for path, bounds in ((satellite, outer), (satellite, None), (thermal, None)):
                _check_inside(region, path, bounds)
            maps.append(MapFiles(satellite, thermal, tiling, pair.split))
    return maps, warnings


@contextmanager
def cut_maps(maps: list[MapFiles], scratch: Path | None, mapper: Mapper) -> Iterator[list[Cut]]:
    """A PNG can only be read from its start, so each is first streamed into a tiled copy."""
    with TemporaryDirectory(dir=scratch, prefix=".maps-", ignore_cleanup_errors=True) as folder:
        sources = dict.fromkeys(path.resolve() for m in maps for path in (m.satellite, m.thermal))
        copies = {path: Path(folder, f"{n}.tif").absolute() for n, path in enumerate(sources)}
        list(mapper(_copy_tiled, copies.items()))
        cuts = []
        for each in maps:
            rgb = Layer.of(copies[each.satellite.resolve()], 3, warp=False)
            thermal = Layer.of(copies[each.thermal.resolve()], 1, warp=False)
            # At one metre a pixel, with no place on Earth. The size is not needed without warping.
            # The Bing and ESRI maps that begin with one date show the same ground.
            frame = re.sub(r"^(\d{8})_.*", r"\1", each.satellite.name)
            grid = Grid(f"{UNPLACED} {frame}", 0, 0, 1, 0, 0)
            cuts.append(
                Cut(Mosaic(each.thermal.stem, grid, (rgb,), thermal), each.tiling, each.split)
            )
        yield cuts


def _copy_tiled(paths: tuple[Path, Path]) -> None:
    with opened(paths[0]) as raster:
        rasterio.shutil.copy(raster, paths[1], driver="GTiff", tiled=True, bigtiff="if_safer")


def _check_inside(region: Region, path: Path, bounds: Region | None) -> None:
    if bounds is None:
        with opened(path) as raster:
            bounds = 0, 0, raster.height, raster.width
    if not all(bounds[n] <= region[n] and region[n + 2] <= bounds[n + 2] for n in (0, 1)):
        raise UserError(f"region {list(region)} does not lie inside {list(bounds)} of {path}")
