"""Tables with a header row: read as spreadsheets save them, and written so that text stays text."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataset_curation.errors import UserError
from dataset_curation.files import decode_text, replacing

_MAX_BYTES = 1 << 30
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-"})
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    """`cells` are by `column_key`. `line` counts from 1, as an editor shows it."""

    line: int
    cells: dict[str, str]

    def text(self, column: str, strict: bool = True) -> str:
        cell = self.cells.get(column, "")
        if strict and "\N{REPLACEMENT CHARACTER}" in cell:
            raise UserError(f"line {self.line} is not UTF-8 text: save the table as CSV (UTF-8)")
        return cell[1:] if cell[:1] == "'" and cell[1:].lstrip("'").startswith(_FORMULA) else cell

    def number(self, column: str) -> float | None:
        """None for an empty cell. A comma is a decimal mark, and `°C` may follow."""
        cell = self.cells.get(column, "")
        if cell.casefold() in _MISSING:
            return None
        plain = re.sub(r"\s*[°º\ufffd]?\s*C$", "", cell).replace(",", ".").replace("\u2212", "-")
        if not _NUMBER.fullmatch(plain) or not math.isfinite(float(plain)):
            raise UserError(f"line {self.line} has {cell[:30]!r} for {column}, not a plain number")
        return float(plain)


@dataclass(frozen=True)
class Table:
    """`columns` gives each key's heading as it was typed. `repeated` keys have several."""

    path: Path
    columns: dict[str, str]
    rows: list[Row]
    repeated: set[str]

    def find(self, *names: str) -> str | None:
        """The key of the one column that has any of these names."""
        found = [name for name in names if name in self.columns]
        if len(found) > 1:
            raise UserError(f"{self.path} has both '{found[0]}' and '{found[1]}': keep one")
        if self.repeated.intersection(found):
            raise UserError(f"{self.path} has two columns named '{found[0]}'")
        return found[0] if found else None

    def require(self, *names: str) -> str:
        if (key := self.find(*names)) is None:
            shown = ", ".join(list(self.columns.values())[:8])
            raise UserError(f"{self.path} needs a column '{names[0]}'; its header has: {shown}")
        return key

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Names the file in the faults that its rows raise."""
        try:
            yield
        except UserError as error:
            raise UserError(f"{self.path}: {error}") from None


def column_key(heading: str) -> str:
    """`Env-Temp (°C)` is `env_temp`."""
    return re.sub(r"\W+", "_", re.sub(r"[(\[].*", "", heading.casefold())).strip("_")


def read_table(path: Path) -> Table:
    """A CSV with commas, semicolons or tabs. Titles and comments above its header are skipped."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UserError(f"{path} is larger than 1 GiB")
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook: save it as CSV")
    text = unicodedata.normalize("NFC", decode_text(content))
    lines = io.StringIO(text, newline="").readlines()
    if not text.strip():
        raise UserError(f"{path} is empty")
    start = next((number for number, line in enumerate(lines) if _is_header(line)), 0)
    unquoted = re.sub(r'"[^"]*"', "", lines[start])
    delimiter = max(",;\t|", key=unquoted.count)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        headings = [cell.strip() for cell in next(reader)]
        keys = [column_key(heading) for heading in headings]
        rows = []
        for cells in ([cell.strip() for cell in cells] for cells in reader):
            line = start + reader.line_num
            if any(cells[len(keys) :]):
                raise UserError(
                    f"{path}: line {line} has more cells than the header; "
                    "if commas are its decimal marks, save it with ';' between cells"
                )
            if any(cells):
                rows.append(Row(line, dict(zip(keys, cells, strict=False))))
    except csv.Error as error:
        raise UserError(f"{path}: line {start + reader.line_num} is not CSV: {error}") from None
    columns = {key: heading for key, heading in zip(keys, headings, strict=True) if key}
    return Table(path, columns, rows, {key for key, count in Counter(keys).items() if count > 1})


def _is_header(line: str) -> bool:
    """A title fills one cell. `#` begins a comment, unless it is a heading by itself."""
    cells = [cell.strip() for cell in re.split(r"[,;\t|]", re.sub(r'"[^"]+"', "x", line))]
    return sum(map(bool, cells)) > 1 and (cells[0] == "#" or not cells[0].startswith("#"))


@contextmanager
def writing_table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Any]], Any]]:
    """Yield a function that adds a row. The file appears, whole, when the block ends.

    None and NaN become empty cells. Text that a spreadsheet would run gets an apostrophe.
    """
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        yield lambda row: writer.writerow(map(_cell, row))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" '").startswith(_FORMULA) else value
    return None if value != value else value


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = _columns(rows)
    with writing_table(path, columns) as add_row:
        for row in rows:
            add_row(map(row.get, columns))


def as_text(rows: Sequence[Mapping[str, Any]]) -> str:
    """For a terminal."""

    def shown(value: Any) -> str:
        return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)

    columns = _columns(rows)
    words = [any(isinstance(row.get(column), str) for row in rows) for column in columns]
    return aligned([columns, *([shown(row.get(c)) for c in columns] for row in rows)], words)


def aligned(lines: Sequence[Sequence[str]], left: Sequence[bool]) -> str:
    """Cells padded into columns, each flush `left` or right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.ljust if flush else str.rjust for flush in left]
    return "\n".join(
        "  ".join(pad(text, width) for pad, text, width in zip(pads, line, widths, strict=True))
        for line in lines
    )


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))
