"""A table that says, for each file, whose face it shows or how warm its room was."""

import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from dataset_curation.errors import UserError
from dataset_curation.sources.listing import printable
from dataset_curation.tables import Row, Table, read_table
from tfake.ambient.arrays import as_ambient

SUBJECT_COLUMNS = "subject", "subject_id", "person", "participant"
_FILE_COLUMNS = "file", "filename", "file_name", "path", "image", "id", "name"
_AMBIENT = re.compile(
    r"(ambient(_temp[a-z]*)?|(room|air|env)_temp[a-z]*)(_(deg_?)?[cfk]|_celsius|_kelvin|_fahrenheit)?"
)
_NOT_CELSIUS = re.compile(r"[\W_](deg\W?)?(f|k|fahrenheit|kelvin)\W*$", re.IGNORECASE)
_Parts = tuple[str, ...]


class Metadata:
    """Its columns are `file`, and `subject`, `ambient` or both.

    A file is named by the end of its path, with or without the extension. A path from another
    computer is matched by as much of its end as agrees.
    """

    def __init__(self, path: Path) -> None:
        table = self._table = read_table(path)
        self.path = path
        self._file = next(filter(table.find, _FILE_COLUMNS), None) or table.require("file")
        self._subject = table.find(*SUBJECT_COLUMNS)
        self._ambient = ambient_column(table, required=not self._subject)
        self._rows: dict[str, list[tuple[_Parts, bool, Row]]] = {}
        for row in table.rows:
            name = row.text(self._file, strict=False).replace("\\", "/")
            foreign = bool(re.match(r"/|[a-zA-Z]:/", name)) and not Path(name).exists()
            if name.startswith("../"):
                name = (path.parent / name).resolve().as_posix()
            if parts := _parts(name):
                self._rows.setdefault(parts[-1], []).append((parts, foreign, row))

    @property
    def has_subjects(self) -> bool:
        return self._subject is not None

    def check_has_rooms(self) -> None:
        """Where subjects are of no use, a table without rooms has their column misnamed."""
        ambient_column(self._table)

    def subject(self, path: Path) -> str:
        if not (subject := self._agreed(path, lambda row: row.text(self._subject or ""))):
            raise UserError(f"{self.path} gives no subject for {path}")
        return subject

    def ambient(self, path: Path) -> float | None:
        column = self._ambient
        return self._agreed(path, lambda row: ambient_in(row, column)) if column else None

    def check_covers(self, paths: Iterable[Path]) -> None:
        """Refuse a table that is about other files, which would be ignored without a word."""
        if not any(map(self._rows_of, paths := list(paths))):
            raise UserError(f"{self.path} has a row for none of the images, such as {paths[0]}")

    def _agreed(self, path: Path, read: Callable[[Row], Any]) -> Any:
        with self._table.reading():
            values = {row.line: read(row) for row in self._rows_of(path)}
            if len(set(values.values())) > 1:
                raise UserError(
                    f"lines {' and '.join(map(str, values))} disagree about {path.name}"
                )
        return next(iter(values.values()), None)

    def _rows_of(self, path: Path) -> list[Row]:
        """Those that name the most of its path."""
        found = {}
        for whole in {path.absolute(), path.resolve()}:
            parts = _parts(printable(whole.as_posix()))
            for key in (parts, (*parts[:-1], PurePosixPath(parts[-1]).stem)):
                for named, foreign, row in self._rows.get(key[-1], []):
                    pairs = zip(key[::-1], named[::-1], strict=False)
                    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
                    if foreign or shared == len(named):
                        found[row.line] = shared, row
        if not found and not path.name.isascii():
            with self._table.reading():  # Its row may be one that could not be decoded.
                for row in self._table.rows:
                    row.text(self._file)
        most = max((shared for shared, _ in found.values()), default=0)
        return [row for _, (shared, row) in sorted(found.items()) if shared == most]


def ambient_column(table: Table, required: bool = True) -> str | None:
    names = filter(_AMBIENT.fullmatch, table.columns)
    column = (table.require if required else table.find)(*dict.fromkeys(["ambient", *names]))
    if column and _NOT_CELSIUS.search(table.columns[column]):
        raise UserError(f"{table.path}: the column '{table.columns[column]}' is not in Celsius")
    return column


def ambient_in(row: Row, column: str) -> float | None:
    if (value := row.number(column)) is not None:
        as_ambient(value, 1, f"line {row.line} ambient")
    return value


def _parts(name: str) -> _Parts:
    return PurePosixPath(name.casefold()).parts
