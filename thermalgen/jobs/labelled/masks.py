"""Telling the pictures that are labels, such as masks and depth maps, from the photographs."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.files import open_image, read_bytes

_NAME = re.compile(
    r"mask|label|annot|segment|panoptic|stuffthing|(^|[/_.-])(seg|gt|ann)([/_.-]|$)|gtfine|gtcoarse",
    re.I,
)
_COLOURS = 1024
# The share of pixels that equal their neighbour. Noise keeps a photograph's far lower.
_FLAT = 0.8

# `flat` is patches of a few colours. `few` has few colours and no more, as any 8-bit gray has, and
# a JPEG of a mask nearly. `deep` is gray of more bits.
Look = Literal["flat", "few", "deep", "photograph"]


def find_masks(root: Path, pictures: Sequence[Path]) -> set[Path]:
    """By their look, their name, and a photograph that has their stem.

    No one of these is enough: a class of photographs may be called `mask`, and be gray.
    """
    named = {path for path in pictures if _NAME.search(path.with_suffix("").as_posix())}
    by_stem = defaultdict(list)
    for path in pictures:
        by_stem[path.stem].append(path)

    @cache
    def look(path: Path) -> Look:
        return _look(root / path, path in named)

    @cache
    def has_photograph(stem: str) -> bool:
        return any(look(each) == "photograph" for each in by_stem.get(stem, []))

    def is_mask(path: Path) -> bool:
        stems = stems_of(path)
        # Most pictures are settled here, without being decoded.
        if path not in named and sum(len(by_stem.get(stem, [])) for stem in stems) == 1:
            return False
        if look(path) == "flat" and path in named:
            return True
        possible = look(path) != "photograph" and (path in named or look(path) != "few")
        return possible and any(map(has_photograph, stems))

    # Masks without the name come by the folder. One among many photographs is only a dark one.
    found = list(filter(is_mask, pictures))
    masks, every = (Counter(path.parent for path in each) for each in (found, pictures))
    return {p for p in found if p in named or 4 * masks[p.parent] >= every[p.parent]}


def stems_of(mask: Path) -> set[str]:
    """The stems that its photograph may have."""
    return {mask.stem, re.sub(r"[_.-][a-zA-Z]+$", "", mask.stem)}


def _look(path: Path, named: bool) -> Look:
    if path.suffix.lower() == ".gif":
        return "few"
    try:
        with open_image(read_bytes(path)) as image:
            if image.format in ("JPEG", "MPO"):
                levels = sorted(image.convert("L").histogram()) if named else [0]
                return "few" if sum(levels[-16:]) > 0.9 * sum(levels) else "photograph"
            deep = image.mode.startswith(("I", "F"))
            if not deep and not image.getcolors(_COLOURS):
                return "photograph"
            pixels = np.atleast_3d(np.asarray(image))
            same = (pixels[:, 1:] == pixels[:, :-1]).all(2)
            return "flat" if same.sum() >= _FLAT * same.size else "deep" if deep else "few"
    except UserError:
        return "photograph"
