"""Points that another tool found: a folder of `.pts`, a CSV, or our own `landmarks.json`."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.faces.points import decode_points
from dataset_curation.images.files import list_images
from dataset_curation.images.sequences import FRAME_SUFFIXES
from dataset_curation.sources.listing import printable
from dataset_curation.tables import read_table
from tfake.face import Face

# `tfake preprocess` marks the versions of one image so.
_VERSION = re.compile(r"~\d+$")
_Entry = tuple[str, np.ndarray | None, float]


class Predictions:
    """An image that has no entry counts as one in which the tool found no face."""

    def __init__(self, path: Path) -> None:
        if (path / "landmarks.json").exists():
            path = path / "landmarks.json"
        read = _folder if path.is_dir() else _json if path.suffix.lower() == ".json" else _table
        # Faces by the image's stem, then by its folders from the inside out, then by version.
        self._faces: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
        digest, counts, largest = hashlib.sha256(), set(), 0.0
        for name, points, doubt in read(path):
            *folders, file = PurePosixPath(name.replace("\\", "/")).parts or ("",)
            stem = _stem(file)
            faces = self._faces[_VERSION.sub("", stem)][tuple(folders[::-1])][stem]
            if points is not None:
                if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
                    raise UserError(f"{path}: the points of '{name}' are not all pairs of numbers")
                if not doubt >= 0:
                    raise UserError(f"{path}: the doubt of '{name}' is {doubt}, not 0 or more")
                faces.append(Face(points, np.zeros(len(points)), doubt))
                largest = max(largest, faces[-1].extent)
                digest.update(name.encode() + points.tobytes())
                counts.add(len(points))
        if len(counts) != 1:
            found = " and ".join(map(str, sorted(counts))) or "no"
            raise UserError(f"{path} must hold points of one convention, but has {found} points")
        if largest <= 2:
            raise UserError(f"{path} has no face over 2 pixels wide: give pixels, not fractions")
        (self.points,), self.digest = counts, digest.hexdigest()

    def knows(self, meta: dict[str, Any]) -> bool:
        return _stem(meta["source"]) in self._faces

    def of(self, meta: dict[str, Any]) -> list[Face]:
        """The faces for a sample's JSON. Over several versions of an image, their mean."""
        if not self.knows(meta):
            return []
        folders, places = tuple(meta["name"].split("/")[-2::-1]), self._faces[_stem(meta["source"])]
        # The same stem in a folder of another name is another image.
        depths = {p: n for p in places if p[: (n := min(len(p), len(folders)))] == folders[:n]}
        if "condition" in meta:  # The cold and the warm image have one file name.
            depths = {place: depth for place, depth in depths.items() if meta["condition"] in place}
        best = [place for place, depth in depths.items() if depth == max(depths.values())]
        if len(best) > 1:
            raise UserError(f"the predictions have '{meta['source']}' in several folders")
        versions = [faces for faces in places[best[0]].values() if faces] if best else []
        if len(versions) < 2:
            return versions[0] if versions else []
        surest = [min(faces, key=lambda face: face.doubt) for faces in versions]
        points = np.mean([face.points for face in surest], axis=0)
        return [Face(points, surest[0].uncertainty, float(np.mean([f.doubt for f in surest])))]


def _stem(file: str) -> str:
    path = PurePosixPath(file)
    return path.stem if path.suffix.lower() in FRAME_SUFFIXES | {".pts"} else file


def _folder(folder: Path) -> Iterator[_Entry]:
    for path in list_images(folder, {".pts"}):
        try:
            points = decode_points(path.read_bytes(), path.name)
        except UserError as error:
            raise UserError(f"{path} {error}") from None
        yield printable(path.relative_to(folder).as_posix()), points, 0.0


def _json(path: Path) -> Iterator[_Entry]:
    try:
        for entry in json.loads(path.read_bytes()):
            name = printable(str(entry["file"]))
            yield name, None, 0.0
            for face in entry["faces"]:
                yield name, np.array(face["points"], float), float(face.get("doubt") or 0)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a list of files with their faces: {error}") from None


def _table(path: Path) -> Iterator[_Entry]:
    table = read_table(path)
    file = table.require("file", "id", "image", "filename", "path")
    numbered = [int(key[1:]) for key in table.columns if re.fullmatch(r"[xy]\d{1,4}", key)]
    columns = [
        [table.require(f"{axis}{n}") for axis in "xy"] for n in range(max(numbered, default=0) + 1)
    ]
    with table.reading():
        for row in table.rows:
            points = np.array([[row.number(x), row.number(y)] for x, y in columns], float)
            # Empty cells, or the -1 of the authors' package, say that no face was found.
            missed = np.isnan(points).all() or (points == -1).all()
            yield row.text(file), None if missed else points, row.number("doubt") or 0.0
