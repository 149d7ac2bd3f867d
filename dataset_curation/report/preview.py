"""A style's histogram and overlays, drawn from a few of its stored pairs."""

import base64
import hashlib
from pathlib import Path

import cv2
import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.geometry import resize
from dataset_curation.images.rgb import encode_rgb
from dataset_curation.schema import Document
from dataset_curation.shards.manifest import Style
from dataset_curation.shards.pairs import Pairs

_SAMPLED, _OVERLAYS, _HEIGHT, _BINS = 12, 4, 240, 64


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
    pairs = Pairs(folder, name, max(style.splits, key=style.count)).spread(_SAMPLED)
    values, overlays = [], []
    for index in range(len(pairs)):
        rgb, thermal = pairs.measured(index)
        values.append(thermal.values[::4, ::4][thermal.valid[::4, ::4]])
        if index % -(-len(pairs) // _OVERLAYS) == 0:
            overlays.append((pairs.names[index], _overlay(rgb, thermal.intensity(style.window))))
    every = np.concatenate(values)
    span = (0, 256) if style.unit == "relative" else np.percentile(every, [0.1, 99.9])
    counts, edges = np.histogram(every, _BINS, (span[0], span[1]))
    preview = Preview(
        of=of,
        sampled=len(pairs),
        histogram=(counts / max(counts.max(), 1)).round(3).tolist(),
        span=(edges[0], edges[-1]),
        overlays=overlays,
    )
    preview.write(path)
    return preview


def _overlay(rgb: np.ndarray, thermal: np.ndarray) -> str:
    """RGB, thermal as models see it, and the thermal image's edges drawn over the RGB."""
    size = _HEIGHT, int(np.clip(_HEIGHT * rgb.shape[1] / rgb.shape[0], 60, 4 * _HEIGHT))
    rgb, gray = resize(rgb, *size), resize(thermal, *size)
    stretched = cv2.normalize(np.sqrt(gray), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    marked = rgb.copy()
    marked[cv2.Canny(cv2.GaussianBlur(stretched, (3, 3), 0), 60, 140) > 0] = (0, 255, 200)
    shown = np.dstack([(gray * 255).round().astype(np.uint8)] * 3)
    return base64.b64encode(encode_rgb(np.hstack([rgb, shown, marked]), lossy=True)[1]).decode()
