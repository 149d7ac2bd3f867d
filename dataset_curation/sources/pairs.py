"""Two folders whose files pair up by stem."""

import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from dataset_curation.errors import UserError
from dataset_curation.images.files import SUFFIXES, list_images
from dataset_curation.shards.manifest import Rejection


@dataclass(frozen=True)
class PairFiles:
    """`name` is the files' shared path below their folders, without the extension."""

    name: str
    rgb: Path
    thermal: Path


def list_pairs(rgb: Path, thermal: Path) -> tuple[list[PairFiles], list[Rejection]]:
    """The pairs in natural order, and a rejection for each name that makes no single pair."""
    rgb_files, thermal_files = _by_name(rgb), _by_name(thermal)
    if rgb.samefile(thermal):
        raise UserError(f"the RGB and thermal folders are both {rgb}")
    if rgb_files.keys().isdisjoint(thermal_files):
        raise UserError(
            f"no matching pairs: files pair by stem, but {rgb} has '{next(iter(rgb_files))}' "
            f"where {thermal} has '{next(iter(thermal_files))}'"
        )
    pairs, rejections = [], []
    for name in rgb_files | thermal_files:
        sides = rgb_files.get(name, []), thermal_files.get(name, [])
        if all(len(files) == 1 for files in sides):
            pairs.append(PairFiles(name, sides[0][0].absolute(), sides[1][0].absolute()))
            continue
        files = " and ".join(printable(path.name) for path in max(sides, key=len))
        if all(sides):
            reason = f"{files} share a stem: keep one"
        else:
            reason = f"{files} has no {'thermal' if sides[0] else 'RGB'} partner"
        rejections.append(Rejection(name=name, reason=reason))
    return pairs, rejections


def printable(name: str) -> str:
    """A file name as valid text, spelt the same whichever system composed its accents."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _by_name(folder: Path) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for path in list_images(folder):
        files[printable(path.relative_to(folder).with_suffix("").as_posix())].append(path)
    if not files:
        raise UserError(f"no images in {folder} (looked for {', '.join(sorted(SUFFIXES))})")
    return dict(files)
