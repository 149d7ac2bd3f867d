"""Folders whose files pair up by stem, or by a stem with a suffix for each side."""

import re
from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path

from dataset_curation.errors import UserError
from dataset_curation.images.files import SUFFIXES, list_images
from dataset_curation.images.thermal import THERMAL_SUFFIXES
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.listing import Listing, Source, stem_below
from dataset_curation.splits import Split, split_named

_RGB_ENDINGS = "[_-](rgb|vis|visible|color|eo|v|w)"
_THERMAL_ENDINGS = "[_-](tir|ir|thermal|lwir|infrared|t)"
_SPLIT_FOLDER = re.compile(r"(train|val|test)(ing|id|idation)?", re.IGNORECASE)
_DJI_NAME = re.compile(r"(.*DJI_\d{8})(\d\d)(\d\d)(\d\d)(_\d{4})")
_DJI_SECONDS = 3

Named = Sequence[tuple[str, Source]]


def list_pairs(
    rgb: Path,
    thermal: Path,
    split: Split | None = None,
    rgb_suffix: str | None = None,
    thermal_suffix: str | None = None,
) -> Listing:
    """Without stated suffixes, the usual ones are tried if they pair more files than stems do."""
    rgbs, thermals = _files(rgb, SUFFIXES), _files(thermal, THERMAL_SUFFIXES)
    together = rgb.samefile(thermal)
    if not together:  # One folder may lie inside the other.
        rgbs, thermals = _outside(rgbs, thermal, rgb), _outside(thermals, rgb, thermal)
    if rgb_suffix is None and thermal_suffix is None:
        by_stem = Listing()
        by_stem.match([] if together else rgbs, thermals, split)
        by_suffix = _by_suffix(rgbs, _RGB_ENDINGS, thermals, _THERMAL_ENDINGS, together, split)
        listing = by_stem if len(by_stem.pairs) >= max(len(by_suffix.pairs), 1) else by_suffix
    else:
        endings = re.escape(rgb_suffix or ""), re.escape(thermal_suffix or "")
        listing = _by_suffix(rgbs, endings[0], thermals, endings[1], together, split)
    if not listing.pairs:
        ambiguous = [each.reason for each in listing.rejections if "share a stem" in each.reason]
        examples = [files[0][0] if files else "nothing" for files in (rgbs, thermals)]
        raise UserError(
            f"no matching pairs: {ambiguous[0]}"
            if ambiguous
            else f"no matching pairs: files pair by stem, but {rgb} has '{examples[0]}' where "
            f"{thermal} has '{examples[1]}'; see also --rgb-suffix and --thermal-suffix"
        )
    _honour_folders(listing, split)
    return listing


def _honour_folders(listing: Listing, split: Split | None) -> None:
    """Sub-folders named train, val or test are a split that somebody chose."""
    named = [
        next(
            (split_named(f) for f in pair.name.split("/")[:-1] if _SPLIT_FOLDER.fullmatch(f)), None
        )
        for pair in listing.pairs
    ]
    listing.official = split is not None or any(named)
    for number, (pair, own) in enumerate(zip(listing.pairs, named, strict=True)):
        if own and split and own != split:
            raise UserError(
                f"'{pair.name}' lies in a {own} folder: drop --split, or give that folder"
            )
        if listing.official and not (own or split):
            raise UserError(f"'{pair.name}' lies outside the train, val and test folders: move it")
        if own:
            listing.pairs[number] = replace(pair, split=own)


def _files(folder: Path, suffixes: Set[str]) -> Named:
    paths = list_images(folder, suffixes)
    if not paths:
        raise UserError(f"no images in {folder} (looked for {', '.join(sorted(suffixes))})")
    return [(stem_below(folder, path), Source.of(path)) for path in paths]


def _outside(files: Named, inner: Path, outer: Path) -> Named:
    if not inner.resolve().is_relative_to(outer.resolve()):
        return files
    prefix = f"{inner.resolve().relative_to(outer.resolve()).as_posix()}/"
    return [(name, source) for name, source in files if not name.startswith(prefix)]


def _by_suffix(
    rgbs: Named,
    rgb_ending: str,
    thermals: Named,
    thermal_ending: str,
    together: bool,
    split: Split | None,
) -> Listing:
    def stripped(files: Named, ending: str, other: str) -> Named:
        pattern, theirs = (re.compile(f"(?:{each})$", re.IGNORECASE) for each in (ending, other))
        return [
            (pattern.sub("", name), source)
            for name, source in files
            # In a shared folder the ending is all that tells the two sides apart.
            if not together or (pattern.search(name) if ending else not theirs.search(name))
        ]

    sides = (
        stripped(rgbs, rgb_ending, thermal_ending),
        stripped(thermals, thermal_ending, rgb_ending),
    )
    listing = Listing()
    listing.match(sides[0], _on_rgb_clock(sides[1], sides[0]), split)
    used = {source for side in sides for _, source in side}
    listing.rejections += [
        Rejection(name=name, reason=f"{source.name} has neither side's suffix")
        for name, source in thermals
        if source not in used
    ]
    return listing


def _on_rgb_clock(thermals: Named, rgbs: Named) -> Named:
    """A DJI drone's two cameras may stamp one shot with different seconds."""

    def shot(name: str, later: int = 0) -> tuple[str, int, str] | str:
        if match := _DJI_NAME.fullmatch(name):
            seconds = 3600 * int(match[2]) + 60 * int(match[3]) + int(match[4])
            return match[1], seconds + later, match[5]
        return name

    names = {shot(name): name for name, _ in rgbs}
    offsets = sorted(range(-_DJI_SECONDS, _DJI_SECONDS + 1), key=abs)
    return [
        (next(filter(None, (names.get(shot(name, later)) for later in offsets)), name), source)
        for name, source in thermals
    ]
