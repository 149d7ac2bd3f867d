"""A style's histogram and overlays, drawn from a few of its stored samples."""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.drawing import as_picture, with_points
from dataset_curation.images.geometry import moved, resize, scaling
from dataset_curation.images.rgb import encode_rgb
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.schema import Document
from dataset_curation.shards.faces import Faces
from dataset_curation.shards.manifest import Style
from dataset_curation.shards.pairs import Pairs

_SAMPLED, _OVERLAYS, _HEIGHT, _BINS = 12, 4, 240, 64
# A sample's name, the values to count, and its picture.
_Shown = tuple[str, ThermalImage, np.ndarray]


class Preview(Document):
    """`overlays` are names with base64 JPEGs. `of` is a hash of what it was drawn from."""

    of: str
    sampled: int
    histogram: list[float]
    span: tuple[float, float]
    overlays: list[tuple[str, str]]


def style_preview(folder: Path, name: str, style: Style) -> Preview:
    """Kept beside the shards, so that adding to one style does not read the others again."""
    path = folder / "shards" / name / "preview.json"
    of = hashlib.sha256(style.model_dump_json(include={"splits", "window"}).encode()).hexdigest()
    try:
        if (preview := Preview.read(path)).of == of:
            return preview
    except UserError:
        pass
    samples = list((_pairs if style.kind == "pairs" else _faces)(folder, name, style))
    values = [image.values[::4, ::4][image.valid[::4, ::4]] for _, image, _ in samples]
    overlays = [
        (label, base64.b64encode(encode_rgb(picture, lossy=True)[1]).decode())
        for label, _, picture in samples[:: -(-len(samples) // _OVERLAYS)]
    ]
    every = np.concatenate(values)
    span = (0, 256) if style.unit == "relative" else np.percentile(every, [0.1, 99.9])
    counts, edges = np.histogram(every, _BINS, (span[0], span[1]))
    preview = Preview(
        of=of,
        sampled=len(samples),
        histogram=(counts / max(counts.max(), 1)).round(3).tolist(),
        span=(edges[0], edges[-1]),
        overlays=overlays,
    )
    preview.write(path)
    return preview


def _pairs(folder: Path, name: str, style: Style) -> Iterator[_Shown]:
    """RGB, thermal as models see it, and the thermal image's edges drawn over the RGB."""
    pairs = Pairs(folder, name, max(style.splits, key=style.count)).spread(_SAMPLED)
    for index, label in enumerate(pairs.names):
        rgb, thermal = pairs.measured(index)
        rgb, gray = _fitted(rgb), _fitted(thermal.intensity(style.window))
        stretched = cv2.normalize(np.sqrt(gray), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        marked = rgb.copy()
        marked[cv2.Canny(cv2.GaussianBlur(stretched, (3, 3), 0), 60, 140) > 0] = (0, 255, 200)
        yield label, thermal, np.hstack([rgb, as_picture(gray), marked])


def _faces(folder: Path, name: str, style: Style) -> Iterator[_Shown]:
    """The image, its mask, and its points of each convention."""
    faces = Faces(folder, name, max(style.splits, key=style.count)).spread(_SAMPLED)
    for face in faces:
        if isinstance(face.image, ThermalImage):
            values, picture = face.image, as_picture(face.image.intensity(style.window))
        else:
            values, picture = ThermalImage(face.image[..., 1], "relative"), face.image
        panels = [_fitted(picture)]
        if face.mask is not None:
            panels.append(_fitted(cv2.applyColorMap(face.mask * 13, cv2.COLORMAP_TURBO)[..., ::-1]))
        matrix = scaling(np.divide(panels[0].shape[1::-1], picture.shape[1::-1]))
        panels += [with_points(panels[0], moved(each, matrix)) for each in face.points.values()]
        yield face.name, values, np.hstack(panels)


def _fitted(image: np.ndarray) -> np.ndarray:
    width = int(np.clip(_HEIGHT * image.shape[1] / image.shape[0], 60, 4 * _HEIGHT))
    return resize(image, _HEIGHT, width)
