"""Whose face a file shows and how warm its room was: from an option, a table, or the file."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.sources.listing import printable
from dataset_curation.tables import Row, Table, read_table
from tfake.ambient.arrays import as_ambient, face_pixels

ESTIMATED = "estimated from the background"
FILE_COLUMNS = "file", "filename", "file_name", "image", "path"
SUBJECT_COLUMNS = "subject", "person", "subject_id"
AMBIENT_COLUMNS = "ambient", "ambient_c", "ambient_temperature", "room_temperature", "env_temp"
# What FLIR cameras state until someone types in the real air temperature.
_FACTORY_AMBIENT = 20.0


class Metadata:
    """A table with a row for each file, and columns `subject`, `ambient` or both."""

    def __init__(self, path: Path) -> None:
        self.path, self._table = path, read_table(path)
        file = self._table.find(*FILE_COLUMNS) or self._table.require("file", "id", "name")
        self._subject, self._ambient = (
            self._table.find(*SUBJECT_COLUMNS),
            self._table.find(*AMBIENT_COLUMNS),
        )
        if not self._subject and not self._ambient:
            self._table.require("ambient")
        self._rows: dict[str, list[tuple[tuple[str, ...], Row]]] = {}
        with self._table.reading():
            for row in self._table.rows:
                parts = PurePosixPath(row.text(file).replace("\\", "/").casefold()).parts
                if parts:
                    self._rows.setdefault(parts[-1], []).append((parts, row))

    @property
    def has_subjects(self) -> bool:
        return self._subject is not None

    def subject(self, path: Path) -> str:
        with self._table.reading():
            subject = self._agreed(path, lambda row: row.text(self._subject or ""))
        if not subject:
            raise UserError(f"{self.path} gives no subject for {path}")
        return subject

    def ambient(self, path: Path) -> float | None:
        if self._ambient is None:
            return None
        with self._table.reading():
            return self._agreed(path, lambda row: ambient_in(self._table, row, self._ambient or ""))

    def _agreed(self, path: Path, read: Callable[[Row], Any]) -> Any:
        """What the rows say that name most of the file's path, with or without its extension."""
        parts = PurePosixPath(printable(path.absolute().as_posix()).casefold()).parts
        keys = parts, (*parts[:-1], PurePosixPath(parts[-1]).stem)
        rows = [
            (len(p), row)
            for key in keys
            for p, row in self._rows.get(key[-1], [])
            if key[-len(p) :] == p
        ]
        values = {row.line: read(row) for length, row in rows if length == max(n for n, _ in rows)}
        if len(set(values.values())) > 1:
            raise UserError(f"lines {' and '.join(map(str, values))} disagree about {path.name}")
        return next(iter(values.values()), None)


def ambient_in(table: Table, row: Row, column: str) -> float | None:
    """A cell in degrees Celsius, which is refused if its heading or its size says otherwise."""
    if re.search(
        r"[(\[]\W*(f|k|fahrenheit|kelvin|deg ?f)\W*$", table.columns[column], re.IGNORECASE
    ):
        raise UserError(f"the column '{table.columns[column]}' is not in Celsius")
    if (value := row.number(column)) is not None:
        as_ambient(value, 1, f"line {row.line} ambient")
    return value


@dataclass(frozen=True)
class Rooms:
    """The table's value comes first, then `given`, then the file's own tags.

    `given` is a temperature, or `tags` to trust even a camera's factory setting, or `background`
    for an estimate.
    """

    given: float | str | None = None
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.given, str | None):
            as_ambient(self.given, 1)

    def of(self, path: Path, frame: ThermalImage) -> tuple[float | None, str | None]:
        """The room's temperature, if it is known, and where that came from."""
        if self.metadata and (value := self.metadata.ambient(path)) is not None:
            return value, "table"
        if self.given == "background":
            return _background(frame, path), ESTIMATED
        if not isinstance(self.given, str | None):
            return self.given, "option"
        if frame.ambient is not None and (self.given or frame.ambient != _FACTORY_AMBIENT):
            return frame.ambient, "tags"
        return None, None

    def require(self, path: Path, frame: ThermalImage) -> tuple[float, str]:
        value, source = self.of(path, frame)
        if value is None or source is None:
            table = f"{self.metadata.path} has none for it; " if self.metadata else ""
            tags = "its tags hold only the factory's 20 °C; " if frame.ambient is not None else ""
            raise UserError(
                f"the ambient temperature of {path} is missing: {table}{tags}"
                "give --ambient or --metadata"
            )
        return value, source


def subjects_of(files: dict[str, Path], metadata: Metadata | None) -> dict[str, str]:
    """By the table; else by the sub-folders; else by what precedes `_`, `-` or a space."""
    if metadata and metadata.has_subjects:
        return {name: metadata.subject(path) for name, path in files.items()}
    loose = [name for name in files if "/" not in name]
    if not loose:
        return {name: name.partition("/")[0] for name in files}
    if len(loose) < len(files):
        raise UserError(f"{files[loose[0]]} lies beside the subjects' folders: move it into one")
    return {name: re.split(r"[_\- ]", PurePosixPath(name).stem)[0] for name in files}


def _background(frame: ThermalImage, path: Path) -> float:
    """The cooler part of a frame is walls, which are near the air's temperature."""
    values = frame.values[::2, ::2]
    values = values[face_pixels(values)]
    if frame.unit == "celsius" and values.size:
        cool, warm = np.percentile(values, [15, 99.9])
        if warm - cool > 5 and values.size > 0.9 * frame.stored[::2, ::2].size:
            return round(float(cool), 2)
    raise UserError(f"{path} shows no background in degrees to estimate the ambient from")
