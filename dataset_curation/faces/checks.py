"""Whether one image with its labels is usable, and the sample that it becomes."""

import io
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

from dataset_curation.checks import describe, digest
from dataset_curation.errors import UserError
from dataset_curation.faces.points import check_points, decode_points
from dataset_curation.images.files import open_image, read_header
from dataset_curation.images.rgb import decode_rgb, encode_rgb
from dataset_curation.images.thermal import Calibration, ThermalImage, decode_thermal
from dataset_curation.preparation import named, picture_header
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.listing import Source
from dataset_curation.splits import Split

# FaceSynthetics' classes, by their value in a mask.
CLASSES = (
    "background skin nose right_eye left_eye right_brow left_brow right_ear left_ear "
    "mouth_interior top_lip bottom_lip neck hair beard clothing glasses headwear facewear"
).split()
IGNORED = 255


@dataclass(frozen=True, slots=True)
class FaceFiles:
    """Images of one `group`, such as all that are made from one face, share a split.

    `points` is a file or pixels, and `dense` is fractions of the image. `facts` join the JSON.
    """

    name: str
    image: Source
    group: str | None = None
    split: Split | None = None
    mask: Source | None = None
    points: Source | np.ndarray | None = None
    dense: np.ndarray | None = None
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class CheckedFace:
    """With no `calibration`, the image is RGB."""

    files: FaceFiles
    calibration: Calibration | None
    points: list[np.ndarray]
    meta: dict[str, Any]
    size: int

    def members(self) -> dict[str, bytes]:
        content = self.files.image.read()
        if digest(content) != self.meta["digest"][0]:
            raise UserError(f"'{self.files.name}' changed while it was curated: run this again")
        if self.calibration is None:
            header, side = read_header(content), "rgb"
            plain = header.extension
            stored = (plain, content) if plain else encode_rgb(decode_rgb(content), header.lossy)
        else:
            image, side = _thermal(self.files.image, content, self.calibration), "thermal"
            plain = getattr(picture_header(content, image), "extension", None)
            stored = (plain, content) if plain else image.encode()
        mask = {"mask.png": self.files.mask.read()} if self.files.mask else {}
        points = {f"points{len(each)}.npy": _npy(each) for each in self.points}
        return {f"{side}.{stored[0]}": stored[1], **mask, **points}


def check_face(files: FaceFiles, calibration: Calibration | None) -> CheckedFace | Rejection:
    try:
        content = named("image", files.image.name, files.image.read)
        facts = named("image", files.image.name, lambda: _describe(files, content, calibration))
        shape = facts["height"], facts["width"]
        mask = files.mask
        labels = named("mask", mask.name, lambda: _mask(mask, shape)) if mask else b""
        points = _points(files, shape)
    except UserError as error:
        return Rejection(name=files.name, reason=str(error))
    meta = {
        "name": files.name,
        "source": files.image.name,
        "group": files.group or digest(content),
        **facts,
        "points": [len(each) for each in points],
        "mask": bool(labels),
        **files.facts,
        "preparation": calibration.model_dump(exclude_defaults=True) if calibration else {},
        # The second is of the image too, so that two images without labels have nothing in common.
        "digest": [digest(content), digest(content + labels + b"".join(map(_npy, points)))],
    }
    return CheckedFace(files, calibration, points, meta, len(content) + len(labels))


def decode_mask(content: bytes) -> np.ndarray:
    """(H, W) uint8 classes. A palette's indices are the classes, whatever their colours."""
    with open_image(content) as image:
        if image.format != "PNG" or image.mode not in ("L", "P"):
            raise UserError("is not a PNG with one 8-bit channel")
        return np.asarray(image)


def _describe(files: FaceFiles, content: bytes, calibration: Calibration | None) -> dict[str, Any]:
    if calibration is None:
        image = ThermalImage(decode_rgb(content, at_least=64)[..., 1], "relative")
        shape = read_header(content).shape
    else:
        image = _thermal(files.image, content, calibration)
        shape = image.stored.shape
    if not image.valid.any() or np.nanmin(image.stored) == np.nanmax(image.stored):
        raise UserError("is blank")
    return describe(image, shape)


def _thermal(source: Source, content: bytes, calibration: Calibration) -> ThermalImage:
    return decode_thermal(content, PurePath(source.name).suffix, calibration)


def _mask(source: Source, shape: tuple[int, int]) -> bytes:
    content = source.read()
    mask = decode_mask(content)
    if mask.shape != shape:
        raise UserError(f"is {mask.shape[1]} x {mask.shape[0]}, unlike its image")
    if (unknown := mask[(mask >= len(CLASSES)) & (mask != IGNORED)]).size:
        raise UserError(f"has the value {unknown[0]}, which is no class")
    return content


def _points(files: FaceFiles, shape: tuple[int, int]) -> list[np.ndarray]:
    found, given = [], files.points
    if isinstance(given, Source):
        found.append(named("points", given.name, lambda: decode_points(given.read(), given.name)))
    elif given is not None:
        found.append(given)
    if files.dense is not None:
        found.append(files.dense * np.array(shape[::-1], np.float32) - 0.5)
    for points in found:
        check_points(points, shape)
    if len({len(points) for points in found}) < len(found):
        raise UserError(f"has two sets of {len(found[0])} points")
    return found


def _npy(points: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, points.astype("<f4"), allow_pickle=False)
    return buffer.getvalue()
