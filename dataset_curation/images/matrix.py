"""Thermal images saved as numbers: CSV and text matrices, and `.npy` arrays."""

import csv
import io
import math
import re
from itertools import groupby
from tokenize import TokenError

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.files import decode_text
from dataset_curation.images.files import MAX_PIXELS

NPY_MAGIC = b"\x93NUMPY"
TEXT_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
_MAX_TEXT_BYTES = 256 << 20
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?nan", re.IGNORECASE)
_MISSING = frozenset({"", "na", "n/a", "#n/a"})


def decode_npy(content: bytes) -> np.ndarray:
    """One image's array. The header is checked first, and pickled objects are never loaded."""
    stream, formats = io.BytesIO(content), np.lib.format
    try:
        major, _ = formats.read_magic(stream)
        header = formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0
        shape, _, dtype = header(stream)
        if dtype.kind not in "uif":
            raise UserError(f"holds values of type {dtype}, not numbers")
        if math.prod(shape) > MAX_PIXELS:
            raise UserError(f"has more than {MAX_PIXELS:,} pixels")
        values = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise UserError(f"is damaged: {error}") from None
    values = values.squeeze() if values.ndim > 2 else values
    if values.size == 0 or not (values.ndim == 2 or values.shape[2:] == (3,)):
        raise UserError(f"has shape {shape}, which is not one image: save each frame by itself")
    return values.astype(dtype.newbyteorder("="))


def decode_matrix(content: bytes) -> np.ndarray:
    """A matrix as cameras' programs and spreadsheets export it, as float32.

    Titles, row labels, and a header of column numbers are dropped. An empty cell is invalid.
    """
    if len(content) > _MAX_TEXT_BYTES:
        raise UserError(f"is larger than {_MAX_TEXT_BYTES >> 20} MiB: save it as TIFF or .npy")
    text = decode_text(content).replace("\N{MINUS SIGN}", "-")
    if "\0" in text:
        raise UserError("is not text: save it as CSV (UTF-8)")
    lines = text.splitlines()
    # The longest line is a row of the matrix, wherever titles and footers are.
    longest = max(lines, key=lambda line: sum(map(str.isdigit, line[:2000])), default="")
    delimiter = next((mark for mark in ";\t|," if mark in longest), " ")
    if delimiter == "," and re.search(r"\d,\d+ +[+-]?\d+,\d", longest):
        delimiter = " "
    rows = {}
    for number, line in enumerate(lines, 1):
        cells = line.split() if delimiter == " " else _cells(line, delimiter, number)
        if any(cells):
            rows[number] = cells
    body = _body(rows)
    _refuse_breaks(body, lines)
    body = _without_labels(body)

    _refuse_thousands([cell for cells in body.values() for cell in cells], delimiter)
    width = len(next(iter(body.values())))
    for number, cells in body.items():
        if len(cells) != width:
            raise UserError(f"has {len(cells)} values on line {number}, but {width} on others")
    values = np.array([_numbers(cells, number) for number, cells in body.items()], np.float32)
    # A delimiter at the end of each line makes a column with nothing in it.
    values = values[
        :, : max(n for cells in body.values() for n, cell in enumerate(cells, 1) if cell)
    ]
    if delimiter == "," and _split_at_decimal_commas(values):
        raise UserError("seems to use commas both between values and as decimals: export with ';'")
    return values


def _cells(line: str, delimiter: str, number: int) -> list[str]:
    try:
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise UserError(f"cannot be read at line {number}: {error}") from None
    return [cell.strip() for cell in cells]


def _body(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """From the first to the last row that is mostly numbers and about as full as most are."""
    counts = {n: sum(_NUMBER.fullmatch(c) is not None for c in cells) for n, cells in rows.items()}
    usual = np.median([count for count in counts.values() if count > 1] or [0])
    full = [number for number, count in counts.items() if count > max(usual / 2, 1)]
    if len(full) < 2:
        raise UserError("holds no matrix of numbers")
    for number, cells in rows.items():
        # Text after the matrix is a footer, but bare numbers are a row that was cut short.
        if number > full[-1] and counts[number] == sum(map(bool, cells)):
            raise UserError(f"ends with an incomplete row on line {number}")
    return {number: cells for number, cells in rows.items() if full[0] <= number <= full[-1]}


def _without_labels(body: dict[int, list[str]]) -> dict[int, list[str]]:
    def counting(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        runs = ([str(n) for n in range(start, start + len(filled))] for start in (0, 1))
        return len(filled) > 2 and filled in runs

    first, header = next(iter(body.items()))
    if counting(header if _NUMBER.fullmatch(header[0]) else header[1:]):
        body = {number: cells for number, cells in body.items() if number != first}
    column = [cells[0] for cells in body.values()]
    if counting(column) or not any(_NUMBER.fullmatch(cell) for cell in column):
        body = {number: cells[1:] for number, cells in body.items()}
    return body


def _numbers(cells: list[str], line: int) -> list[float]:
    for cell in cells:
        if not _NUMBER.fullmatch(cell) and cell.lower() not in _MISSING:
            raise UserError(f"has {cell[:30]!r} on line {line}, which is not a plain number")
    return [math.nan if c.lower() in _MISSING else float(c.replace(",", ".")) for c in cells]


def _refuse_breaks(body: dict[int, list[str]], lines: list[str]) -> None:
    """Dropping a break would join two frames, or lose a row that only lacks data."""
    runs = [
        [n for _, n in run] for _, run in groupby(enumerate(body), lambda pair: pair[1] - pair[0])
    ]
    labelled = [n for n, cells in body.items() if cells[0].lower().startswith("frame")]
    lengths = {len(run) for run in runs}
    if len(labelled) > 1 or (len(runs) > 1 and len(lengths) == 1 and min(lengths) > 3):
        raise UserError("holds several frames: save each by itself")
    for run in runs[:-1] if max(lengths) > 1 else ():
        if lines[run[-1]].strip():
            raise UserError(f"has only empty cells on line {run[-1] + 1}: remove it, or write nan")


def _refuse_thousands(cells: list[str], delimiter: str) -> None:
    """`7,123` is a decimal only where nothing suggests that the comma groups thousands."""
    commas = [cell for cell in cells if "," in cell]
    suspect = delimiter == "," or any(cell and "," not in cell for cell in cells)
    if commas and suspect and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise UserError(
            f"has {commas[0]!r}, which may be thousands: save it without digit grouping"
        )


def _split_at_decimal_commas(values: np.ndarray) -> bool:
    """Whole numbers whose columns alternate, as the two halves of `21,5,21,7` would."""
    if values.shape[1] % 2 or values.shape[1] < 4 or (values % 1).any():
        return False
    wholes, fractions = values[:, ::2], values[:, 1::2]
    across, along = np.abs(wholes - fractions), np.abs(np.diff(wholes))
    contrasts = (average(across) > 3 * average(along) + 1 for average in (np.median, np.mean))
    return bool(fractions.min() >= 0 and any(contrasts))
