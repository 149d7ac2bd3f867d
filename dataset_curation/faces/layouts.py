"""The face datasets as their downloads unpack, and plain folders."""

import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from pathlib import Path

from dataset_curation.errors import UserError
from dataset_curation.faces.charlotte import list_charlotte
from dataset_curation.faces.checks import FaceFiles
from dataset_curation.faces.listing import FaceListing
from dataset_curation.images.files import SUFFIXES, list_images
from dataset_curation.images.thermal import FACE_WINDOW, THERMAL_SUFFIXES, Calibration
from dataset_curation.shards.manifest import Kind
from dataset_curation.sources.listing import Listing, Source, stem_below
from dataset_curation.sources.pairs import list_pairs
from dataset_curation.splits import Split, split_named

FACESYNTHETICS_TERMS = (
    "FaceSynthetics (Wood et al., Microsoft) is for non-commercial research only, and its terms "
    "also cover images made from it and models trained on it."
)
# The paper names no rooms for its two conditions. These are near the ends of CHARLOTTE's range.
CONDITIONS = {"cold": 21.0, "warm": 26.0}
_LABEL_ENDINGS = ("_seg", "_ldmks")
_SCALE = (FACE_WINDOW[1] - FACE_WINDOW[0]) / 65535
FACE_CALIBRATION = Calibration(unit="celsius", scale=_SCALE, offset=FACE_WINDOW[0])


@dataclass(frozen=True)
class Layout:
    """`list` takes the folder, and the folder of labels if they came apart from it."""

    kind: Kind
    list: Callable[[Path, Path | None], FaceListing]
    calibration: Calibration = Calibration()
    terms: tuple[str, ...] = ()


def _folder(raw: Path, labels: Path | None, suffixes: Set[str] = SUFFIXES) -> FaceListing:
    """Images, each with its `STEM_seg.png` and its `STEM.pts` or `STEM_ldmks.txt` if it has any."""
    listing = FaceListing()
    for name, path in _images(raw, suffixes):
        beside = (labels or raw) / path.relative_to(raw)
        folders = (split_named(folder) for folder in name.split("/")[:-1])
        files = FaceFiles(name, Source.of(path), split=next(filter(None, folders), None))
        listing.faces.append(_labelled(files, beside.with_suffix("")))
    return listing


def _thermal_folder(raw: Path, labels: Path | None) -> FaceListing:
    return _folder(raw, labels, THERMAL_SUFFIXES)


def _facesynthetics(raw: Path, labels: Path | None) -> FaceListing:
    faces = _folder(raw, labels).faces
    return _complete([replace(f, group=f"facesynthetics/{Path(f.name).name}") for f in faces])


def _t_fake(raw: Path, labels: Path | None) -> FaceListing:
    if labels is None:
        raise UserError("T-FAKE's masks and points are FaceSynthetics': give it as --labels")
    stems = {p.stem.removesuffix("_seg"): p.parent for p in list_images(labels, {".png"})}
    faces = []
    for name, path in _images(raw, {".png"}):
        if (face := path.stem.removesuffix("_thermal")) == path.stem:
            continue
        # The two downloads use the same file names, so only a folder can tell them apart.
        named = (re.findall("cold|warm", folder.name.lower()) for folder in path.absolute().parents)
        conditions = set(next(filter(None, named), []))
        if len(conditions) != 1:
            raise UserError(f"'{name}' must lie in a folder with either cold or warm in its name")
        (condition,) = conditions
        facts = {"generated": {"by": "T-FAKE"}, "ambient": CONDITIONS[condition]}
        facts |= {"condition": condition}
        files = FaceFiles(f"{condition}/{face}", Source.of(path), f"facesynthetics/{face}")
        faces.append(_labelled(replace(files, facts=facts), stems.get(face, labels) / face))
    return _complete(faces)


def _300w(raw: Path, labels: Path | None) -> FaceListing:
    """Trains on afw and the `trainset` folders. `testset` is common, and ibug challenging."""
    listing = FaceListing()
    for face in _folder(raw, labels).faces:
        folders = {*Path(raw.absolute().name, face.name.lower()).parent.parts}
        subset = "challenging" if "ibug" in folders else "common" if "testset" in folders else None
        if face.points is None:
            listing.reject(face.name, "has no .pts file")
        elif subset or folders & {"afw", "trainset"}:
            facts = {"subset": subset} if subset else {}
            listing.faces.append(replace(face, split="test" if subset else "train", facts=facts))
        else:
            listing.reject(face.name, "is not in afw, ibug, trainset or testset")
    return listing


def _sf_tl54(raw: Path, _labels: Path | None) -> FaceListing:
    """The gray images. Those in `iron` are the same ones in a palette."""
    listing = FaceListing()
    for name, path in _images(raw / "gray" if (raw / "gray").is_dir() else raw, SUFFIXES):
        shapes = path.parent.with_name("json") / f"{path.stem}.json"
        if shapes.is_file():
            split = split_named(path.absolute().parents[1].name)
            listing.faces.append(
                FaceFiles(name, Source.of(path), None, split, None, Source.of(shapes))
            )
        else:
            listing.reject(name, f"has no json/{shapes.name}")
    return listing


def _textures(raw: Path, _labels: Path | None) -> FaceListing:
    """A sub-folder is a class, and its images share a split."""
    images = _images(raw / "images" if (raw / "images").is_dir() else raw, SUFFIXES)
    return FaceListing(
        [
            FaceFiles(name, Source.of(path), f"textures/{name.rpartition('/')[0] or name}")
            for name, path in images
        ]
    )


LAYOUTS = {
    "facesynthetics": Layout("rgb_faces", _facesynthetics, terms=(FACESYNTHETICS_TERMS,)),
    "t-fake": Layout("thermal_faces", _t_fake, FACE_CALIBRATION, (FACESYNTHETICS_TERMS,)),
    "charlotte": Layout("thermal_faces", list_charlotte, Calibration(unit="kelvin", scale=0.01)),
    "300w": Layout("rgb_faces", _300w),
    "sf-tl54": Layout("thermal_faces", _sf_tl54),
    "textures": Layout("textures", _textures),
    "rgb": Layout("rgb_faces", _folder),
    "thermal": Layout("thermal_faces", _thermal_folder),
}


def list_sejong(raw: Path, split: Split | None) -> Listing:
    listing = list_pairs(raw, raw, split, "_v", "_t")
    # Its two other modalities lie in the same folders.
    listing.rejections = [r for r in listing.rejections if "neither side" not in r.reason]
    return listing


def list_tufts(raw: Path, split: Split | None) -> Listing:
    """The frontal expressions, which alone have both modalities. The paper tests on them."""
    sides: dict[str, list[tuple[str, Source]]] = {"RGB": [], "IR": []}
    for path in list_images(raw):
        if found := re.fullmatch(r"TD_(RGB|IR)_E_(\d+)", path.stem):
            sides[found[1]].append((f"{path.parent.name}/{found[2]}", Source.of(path)))
    listing = Listing()
    listing.match(sides["RGB"], sides["IR"], split or "test")
    if not listing.pairs:
        raise UserError(f"{raw} has no SUBJECT/TD_RGB_E_1.jpg with a SUBJECT/TD_IR_E_1.jpg")
    return listing


PAIRED_LAYOUTS = {"sejong": list_sejong, "tufts": list_tufts}


def _images(raw: Path, suffixes: Set[str]) -> Iterator[tuple[str, Path]]:
    paths = [p for p in list_images(raw, suffixes) if not p.stem.endswith(_LABEL_ENDINGS)]
    if not paths:
        raise UserError(f"no images in {raw} (looked for {', '.join(sorted(suffixes))})")
    return ((stem_below(raw, path), path) for path in paths)


def _labelled(files: FaceFiles, stem: Path) -> FaceFiles:
    def first(*endings: str) -> Source | None:
        paths = (stem.with_name(stem.name + ending) for ending in endings)
        return next((Source.of(path) for path in paths if path.is_file()), None)

    return replace(files, mask=first("_seg.png"), points=first("_ldmks.txt", ".pts", ".PTS"))


def _complete(faces: list[FaceFiles]) -> FaceListing:
    listing = FaceListing()
    for face in faces:
        if face.mask and face.points:
            listing.faces.append(face)
        else:
            listing.reject(face.name, f"has no {'_ldmks.txt' if face.mask else '_seg.png'} file")
    return listing
