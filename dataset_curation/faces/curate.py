"""Curating a listing of single images: check each, choose splits, write."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dataset_curation.addition import Addition, Outcome, Target, adding
from dataset_curation.admission import Meta, admit
from dataset_curation.curate import check_all
from dataset_curation.errors import UserError
from dataset_curation.faces.checks import check_face
from dataset_curation.faces.dense import DenseLabels
from dataset_curation.faces.layouts import LAYOUTS
from dataset_curation.faces.listing import FaceListing
from dataset_curation.fanout import Mapper
from dataset_curation.images.thermal import FACE_WINDOW, Calibration
from dataset_curation.shards.faces import KINDS
from dataset_curation.splits import Split, extend_splits


def curate_faces(
    layout: str,
    raw: Path,
    target: Target,
    mapper: Mapper,
    *,
    labels: Path | None = None,
    dense: Path | None = None,
    split: Split | None = None,
    sizes: tuple[int, int, int] | None = None,
    calibration: Calibration = Calibration(),
) -> Outcome:
    """`sizes` gives the first images to `train`, the next to `val` and the last to `test`."""
    chosen = LAYOUTS[layout]
    target = replace(target, kind=chosen.kind, terms=chosen.terms)
    target.check()
    thermal = chosen.kind == "thermal_faces"
    if calibration == Calibration():
        calibration = chosen.calibration
    elif not thermal:
        raise UserError(f"{layout} images are RGB, so they take no unit, scale or emissivity")
    listing = chosen.list(raw, labels)
    if not listing.faces and not listing.rejections:
        raise UserError(f"{raw} does not hold {layout} as it unpacks")
    _choose_splits(listing, split, sizes)
    if dense:
        _add_dense(listing, dense)
    check = partial(check_face, calibration=calibration if thermal else None)
    checked = check_all(listing.faces, check, mapper, listing.rejections)
    if thermal:
        target = thermal_target(target, checked[0].meta["unit"])
    with adding(target) as addition:
        metas, wanted = [each.meta for each in checked], [each.files.split for each in checked]
        splits = follow_groups(metas, wanted, addition, listing.official or bool(split or sizes))
        admission = admit(checked, splits, addition.stored)
        admission.rejections[:0] = listing.rejections
        admission.warnings += listing.warnings
        return addition.commit(admission, mapper)


def thermal_target(target: Target, unit: str) -> Target:
    """Face models see degrees from 20 to 40 °C, and any other image over its own range."""
    if unit == "celsius":
        return replace(target, window=FACE_WINDOW)
    return replace(target, scaling="image")


def _choose_splits(
    listing: FaceListing, split: Split | None, sizes: tuple[int, int, int] | None
) -> None:
    if split and sizes:
        raise UserError("give --split or --sizes, not both")
    splits: list[Split] = [split] * len(listing.faces) if split else []
    if sizes:
        if sum(sizes) != len(listing.faces):
            raise UserError(f"--sizes add up to {sum(sizes)}, for {len(listing.faces)} images")
        names: tuple[Split, ...] = "train", "val", "test"
        splits = [name for name, size in zip(names, sizes, strict=True) for _ in range(size)]
    for number, chosen in enumerate(splits):
        listing.faces[number] = replace(listing.faces[number], split=chosen)


def _add_dense(listing: FaceListing, path: Path) -> None:
    labels = DenseLabels(path)
    for number, face in enumerate(listing.faces):
        # T-FAKE's labels are filed under the names of the RGB images.
        points = labels.of(face.image.path.replace("_thermal.png", ".png"))
        listing.faces[number] = replace(face, dense=points)
    missing = [face.name for face in listing.faces if face.dense is None]
    if listing.faces and len(missing) == len(listing.faces):
        raise UserError(f"{path} has points for none of the images, such as '{missing[0]}'")
    if missing:
        listing.warnings.append(
            f"{len(missing)} images have no dense points, such as '{missing[0]}'"
        )


def follow_groups(
    metas: Sequence[Meta], wanted: Sequence[Split | None], addition: Addition, firm: bool = True
) -> list[Split]:
    """A group keeps the split that it has in any style, so no face is trained on and scored.

    A `firm` wish for another split is refused.
    """
    stored = addition.of_all_styles(KINDS)
    split_of = {meta["group"]: split for split, each in stored.items() for meta in each}
    for meta, wish in zip(metas, wanted, strict=True):
        if wish and split_of.setdefault(meta["group"], wish) not in (wish, "gap") and firm:
            raise UserError(
                f"'{meta['name']}' cannot be in {wish}: the same face or class is in "
                f"{split_of[meta['group']]}"
            )
    first = {meta["group"]: meta["name"] for meta in reversed(metas)}
    groups = list(dict.fromkeys(meta["group"] for meta in metas))
    splits = extend_splits([first[g] for g in groups], [split_of.get(g) for g in groups])
    split_of = dict(zip(groups, splits, strict=True))
    return [split_of[meta["group"]] for meta in metas]
