"""Writing an evaluation's or a sweep's tables, sheet and HTML report."""

import base64
import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from dataset_curation.errors import UserError
from dataset_curation.files import write_atomically
from dataset_curation.tables import writing_table
from thermalgen.evaluation import plots, tables
from thermalgen.evaluation.evaluate import Results
from thermalgen.evaluation.metrics import HIGHER_IS_BETTER
from thermalgen.evaluation.sheets import Row, draw_sheet

SCORES = {"csv": "scores.csv", "tex": "scores.tex", "sheet": "sheet.png", "page": "report.html"}
SWEEP = {"csv": "sweep.csv", "tex": "sweep.tex", "sheet": "sweep.png", "page": "sweep.html"}


def check_folder(out: Path, names: dict[str, str]) -> None:
    """Earlier scores may be replaced, but not other files of the same names."""
    table = out / names["csv"]
    if out.is_file():
        raise UserError(f"{out} is a file, not a folder")
    if not (table.exists() and table.read_bytes().startswith(b"style,method,n,")):
        for name in names.values():
            if (out / name).exists():
                raise UserError(f"{out / name} is not an earlier evaluation's: choose a new folder")


def write_results(results: Results, out: Path, names: dict[str, str] = SCORES) -> None:
    with writing_table(out / names["csv"], tables.COLUMNS) as add_row:
        for row in results.table:
            add_row(map(row.get, tables.COLUMNS))
    write_atomically(out / names["tex"], tables.as_latex(results.table).encode())
    write_atomically(out / names["sheet"], _png(results.rows))
    write_atomically(out / names["page"], _page(results, out).encode(errors="backslashreplace"))


def _page(results: Results, out: Path) -> str:
    sections = {}
    for style, extremes in results.extremes.items():
        rows = [row for row in results.table if row["style"] == style]
        paper = tables.papers_row(rows[0])
        sections[style] = {"rows": rows + ([paper] if paper else []), "extremes": _png(extremes)}
    groups = dict(results.features)
    if len(groups) > 1:
        split = results.table[0]["split"]
        groups[f"real {split} images by style"] = {s: sets[split] for s, sets in groups.items()}
    sweep = _sweep_of(results.table[0].get("model"), out)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    environment.filters["png"] = lambda data: (
        f"data:image/png;base64,{base64.b64encode(data).decode()}"
    )
    return environment.get_template("report.html").render(
        results=results,
        sections=sections,
        tables=tables,
        higher=HIGHER_IS_BETTER,
        curves=plots.sweep_curves(sweep) if sweep else None,
        maps=plots.feature_maps(groups) if groups else None,
    )


def _sweep_of(model: str | None, out: Path) -> list[dict[str, Any]]:
    """The rows of a sweep of this very model, if one was written to the same folder."""
    path = out / SWEEP["csv"]
    lines = path.read_text("utf-8-sig").splitlines() if path.exists() else []
    rows = (row for row in csv.DictReader(lines) if model and row.get("model") == model)
    return [{column: value for column, value in row.items() if value} for row in rows]


def _png(rows: Sequence[Row]) -> bytes:
    buffer = io.BytesIO()
    draw_sheet(rows).save(buffer, "PNG")
    return buffer.getvalue()
