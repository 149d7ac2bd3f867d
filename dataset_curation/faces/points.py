"""Files of one face's points. Points are (L, 2) float32 pixels (x, y), with centres at integers."""

import json
import re
from pathlib import PurePath

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.files import decode_text

_MAX_BYTES = 64 << 20


def decode_points(content: bytes, name: str) -> np.ndarray:
    """A 300W `.pts`, which counts from 1, a LabelMe `.json`, or else a row `x y` for each point."""
    if len(content) > _MAX_BYTES:
        raise UserError("is too large for one face's points")
    suffix = PurePath(name).suffix.lower()
    points = _shapes(content) if suffix == ".json" else _rows(decode_text(content))
    if len(points) < 2 or not np.isfinite(points).all():
        raise UserError("holds no points, or some that are not numbers")
    return (points - (suffix == ".pts")).astype(np.float32)


def check_points(points: np.ndarray, shape: tuple[int, int]) -> None:
    """Refuse points that cannot belong to an image of this height and width."""
    if not np.isfinite(points).all():
        raise UserError("has points that are not numbers")
    extent = np.ptp(points, axis=0)
    if extent.max() <= 2:
        raise UserError("has its points within 2 pixels: they must be in pixels, not fractions")
    if ((points >= -1) & (points <= shape[::-1])).all(axis=1).mean() < 0.5:
        raise UserError(f"has most of its points outside the {shape[1]} x {shape[0]} image")


def _rows(text: str) -> np.ndarray:
    rows, stated = [], None
    for number, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].strip(" \t\xa0{}")
        if count := re.fullmatch(r"n_points\s*:\s*(\d+)", line, re.IGNORECASE):
            stated = int(count[1])
        elif line and not line.lower().startswith("version"):
            # A comma with a digit on each side is a decimal mark if something else separates.
            cells = re.split(r"[\s;]+", re.sub(r",\s|\s,", " ", line).strip(" ;"))
            cells = cells[0].split(",") if len(cells) == 1 else cells
            try:
                x, y = (float(cell.replace(",", ".").replace("\u2212", "-")) for cell in cells)
            except ValueError:
                raise UserError(f"has {line[:30]!r} on line {number}, not an x and a y") from None
            rows.append((x, y))
    if stated not in (None, len(rows)):
        raise UserError(f"says that it has {stated} points, but has {len(rows)}")
    return np.array(rows)


def _shapes(content: bytes) -> np.ndarray:
    """Every shape but the face's box, in the file's order."""
    try:
        shapes = [shape for shape in json.loads(content)["shapes"] if shape["label"] != "face"]
        return np.array([(x, y) for shape in shapes for x, y in shape["points"]], float)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"is not a JSON of labelled shapes: {error}") from None
