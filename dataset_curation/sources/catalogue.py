"""The published datasets in `configs/datasets.yaml`, and listing a download of one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

from dataset_curation.configs import configs_folder
from dataset_curation.errors import UserError
from dataset_curation.files import decode_text
from dataset_curation.images.thermal import Window
from dataset_curation.schema import Schema
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.listing import Listing, Source, stem_below
from dataset_curation.splits import Split, seeded_test_split


class Part(Schema):
    """Patterns for the ends of each side's paths, without extension. Their groups name the pair.

    With `list_file`, only the thermal stems in that file belong to this part.
    """

    split: Split = "train"
    rgb: str
    thermal: str
    list_file: str | None = None


class MapPair(Schema):
    """Positions in `folder_config.yml` of a thermal map and of the satellite map under it."""

    thermal: int
    satellite: int
    split: Split


class Dataset(Schema):
    """`folders` are patterns for its folder's name. It has either `parts` or `maps`."""

    url: str
    terms: str
    folders: str
    expected: dict[Split, int]
    parts: list[Part] = []
    test_share: float | None = None
    columns: tuple[int, int] | None = None
    zero_is_invalid: bool = False
    window: Window | None = None
    shard_folder: str | None = None
    map_group: str | None = None
    maps: list[MapPair] = []


@cache
def catalogue() -> dict[str, Dataset]:
    path = configs_folder() / "datasets.yaml"
    return {name: Dataset.parse(entry, path) for name, entry in YAML(typ="safe").load(path).items()}


def find_dataset(name: str) -> tuple[str, Dataset]:
    """The catalogue's spelling of `name`, and its entry."""
    key = name.lower().replace("_", "-")
    if key not in catalogue():
        raise UserError(f"unknown dataset '{name}'; known: {', '.join(catalogue())}")
    return key, catalogue()[key]


def list_dataset(dataset: Dataset, raw: Path, files: Sequence[Path]) -> Listing:
    """`raw` may be the download's own folder or any above it. `files` are those below `raw`."""
    stems = [(f"{raw.resolve().name}/{stem_below(raw, path)}", path) for path in files]

    def side(pattern: str) -> list[tuple[str, Source]]:
        compiled = re.compile(f"(?:^|/){pattern}$", re.IGNORECASE)
        found = ((compiled.search(stem), path) for stem, path in stems if path.suffix != ".txt")
        return [("/".join(match.groups()), Source.of(path)) for match, path in found if match]

    listing = Listing()
    for part in dataset.parts:
        rgb, thermal = side(part.rgb), side(part.thermal)
        if part.list_file and (rgb or thermal):
            wanted = _read_list(part, raw, files)
            rgb, thermal = ([each for each in all if each[0] in wanted] for all in (rgb, thermal))
            absent = wanted - {name for name, _ in rgb + thermal}
            reason = f"is in {part.list_file}, but its files are missing"
            listing.rejections += [Rejection(name=name, reason=reason) for name in sorted(absent)]
        listing.match(rgb, thermal, part.split)
    if dataset.test_share and listing.pairs:
        splits = seeded_test_split(len(listing.pairs), dataset.test_share, seed=0)
        listing.pairs = [replace(p, split=s) for p, s in zip(listing.pairs, splits, strict=True)]
        listing.official = False
    return listing


def _read_list(part: Part, raw: Path, files: Sequence[Path]) -> set[str]:
    path = next((path for path in files if path.name == part.list_file), None)
    if path is None:
        raise UserError(f"{raw} lacks {part.list_file}, which holds the official split")
    stem = re.compile(part.thermal.rpartition("/")[2], re.IGNORECASE)
    matches = map(stem.search, decode_text(path.read_bytes()).split())
    return {"/".join(match.groups()) for match in matches if match}
