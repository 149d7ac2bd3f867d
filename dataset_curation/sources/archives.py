"""Tars in the form that ThermalGen's authors write: `<key>.color.png` and `<key>.thermal.png`."""

import tarfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from dataset_curation.errors import UserError
from dataset_curation.schema import read_json
from dataset_curation.sources.listing import Listing, Source, printable
from dataset_curation.splits import Split

# Their one held-out split serves as their test set, whatever its folder is called.
_SPLITS: dict[str, Split] = {"train": "train", "val": "test", "validation": "test", "test": "test"}


def list_archives(tars: Sequence[Path], split: Split | None = None) -> Listing:
    """Without `split`, a tar's folder or the one above names it, and otherwise it is `train`."""
    listing = Listing()
    for folder, group in groupby(tars, key=lambda tar: tar.absolute().parent):
        members = [(tar, member) for tar in group for member in _members(tar)]
        # Keys may repeat from tar to tar.
        repeats = len({member.name for _, member in members}) < len(members)
        sides: dict[str, list[tuple[str, Source]]] = {"color": [], "thermal": []}
        for tar, member in members:
            key, _, side = printable(member.name).rpartition(".")[0].rpartition(".")
            if side in sides:
                name = f"{printable(tar.stem)}-{key}" if repeats else key
                span = member.offset_data, member.size
                sides[side].append(
                    (name, Source(str(tar.absolute()), printable(member.name), span))
                )
        named = _SPLITS.get(folder.name) or _SPLITS.get(folder.parent.name, "train")
        before = len(listing.pairs)
        listing.match(sides["color"], sides["thermal"], split or named)
        found, metadata = len(listing.pairs) - before, folder / "metadata.json"
        if metadata.exists() and (stated := read_json(metadata).get("num_samples")) != found:
            listing.warnings.append(
                f"{folder.name} has {found} pairs, but its metadata says {stated}"
            )
    if not listing.pairs:
        raise UserError("no tar holds pairs named <key>.color.png and <key>.thermal.png")
    return listing


def _members(tar: Path) -> list[tarfile.TarInfo]:
    try:
        with tarfile.open(tar, "r:") as archive:
            members = [member for member in archive if member.isfile()]
            # A tar that is cut at a header reads as a shorter one, but lacks the closing block.
            whole = archive.offset + tarfile.BLOCKSIZE <= tar.stat().st_size
    except tarfile.TarError as error:
        raise UserError(f"{tar} is damaged or compressed: {error}") from None
    if not whole:
        raise UserError(f"{tar} is cut short: copy or download it again")
    return members
