"""CHARLOTTE-ThermalFace: 16-bit frames, and a table of points for each subject."""

import re
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.faces.checks import FaceFiles
from dataset_curation.faces.listing import FaceListing
from dataset_curation.images.files import list_images
from dataset_curation.shards.manifest import Rejection
from dataset_curation.sources.listing import Source
from dataset_curation.splits import Split
from dataset_curation.tables import Row, read_table

FRONT, SIDE = 73, 43
_ADAPTER_FRAMES = 1000
# The dataset's distances end at 6.6 m, and its rooms lie between 20 and 29 °C.
_PLAUSIBLE = {"distance": (0.5, 10.0), "env_temp": (10.0, 40.0)}


@dataclass
class Annotations:
    """Each frame's points and facts by its id. `doubts` name the facts that were left out."""

    frames: dict[str, tuple[np.ndarray, dict]] = field(default_factory=dict)
    rejections: list[Rejection] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def read_annotations(tables: list[Path]) -> Annotations:
    found, disputed = Annotations(), set()
    for path in tables:
        table = read_table(path)
        for column in ("id", "x0", f"y{FRONT - 1}"):
            table.require(column)
        for row in table.rows:
            frame = re.fullmatch(r"[a-z]*(\d+)(\.\w+)?", row.cells.get("id", ""), re.IGNORECASE)
            name = f"R{frame[1]}" if frame else ""
            try:
                if not name:
                    raise UserError("has no frame id")
                points = _points(row)
                if name in found.frames and np.array_equal(found.frames[name][0], points):
                    raise UserError("repeats an earlier row")
                if name in found.frames or name in disputed:
                    disputed.add(name)
                    found.frames.pop(name, None)
                    raise UserError("gives other points than an earlier row: both are left out")
                found.frames[name] = points, _facts(row, name, path.stem, found.doubts)
            except UserError as error:
                place = f"{path.name} line {row.line}{name and f' ({name})'}"
                found.rejections.append(Rejection(name=place, reason=str(error)))
    return found


def list_charlotte(raw: Path, labels: Path | None) -> FaceListing:
    """The adapter's 1,000 frames, or half if there are few, are `train`, and the rest `test`."""
    tables = [p for p in list_images(labels or raw, {".csv"}) if re.fullmatch(r"[Ss]\d+", p.stem)]
    if not tables:
        raise UserError(f"{labels or raw} has no S1.csv to S10.csv: give their folder as --labels")
    found = read_annotations(tables)
    listing = FaceListing(rejections=found.rejections, official=False)
    if found.rejections:
        reasons = Counter(
            re.sub(r"has \d+ ", "has another number of ", r.reason) for r in found.rejections
        )
        counts = "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
        first = found.rejections[0].name
        listing.warnings.append(f"{reasons.total()} rows are damaged, from {first} on: {counts}")
    if found.doubts:
        listing.warnings.append(
            f"{len(found.doubts)} distances or room temperatures are impossible, and were left "
            f"out: {', '.join(found.doubts[:5])}"
        )
    images = {path.stem.upper(): path for path in list_images(raw, {".tif", ".tiff"})}
    usable = sorted(found.frames.keys() & images, key=lambda n: (zlib.crc32(n.encode()), n))
    if not usable:
        lack = (
            f"{raw} has no image, such as R11102.tiff, for any of {len(found.frames)} usable rows"
        )
        raise UserError(". ".join([lack, *listing.warnings]))
    train = set(usable[: min(_ADAPTER_FRAMES, len(usable) // 2)])
    for name, (points, facts) in found.frames.items():
        if name in images:
            source, group = Source.of(images[name]), f"charlotte/{name}"
            split: Split = "train" if name in train else "test"
            listing.faces.append(FaceFiles(name, source, group, split, points=points, facts=facts))
        else:
            listing.reject(name, f"has no image {name}.tiff")
    if unlabelled := len(images.keys() - found.frames):
        listing.warnings.append(f"{unlabelled} images have no usable row, and were left out")
    return listing


def _points(row: Row) -> np.ndarray:
    points = np.array([[row.number(f"{axis}{n}") for axis in "xy"] for n in range(FRONT)], float)
    filled = np.isfinite(points).all(axis=1)
    count = int(filled.sum())
    if count not in (FRONT, SIDE):
        raise UserError(f"has {count} points, not {FRONT} or {SIDE}")
    if not filled[:count].all():
        raise UserError("has gaps among its points")
    if not points[:count].any(axis=1).all():
        raise UserError("has a point at 0, 0")
    return points[:count].astype(np.float32)


def _facts(row: Row, name: str, subject: str, doubts: list[str]) -> dict:
    facts: dict = {"subject": subject}
    for column, (low, high) in _PLAUSIBLE.items():
        value = row.number(column)
        if value is not None and low <= value <= high:
            facts["ambient" if column == "env_temp" else column] = value
        elif value is not None:
            doubts.append(f"{name} {column} {value:g}")
    return facts
