"""The chapter's experiments, Tables 3 to 8 and Figure 8, on any gallery and probes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.files import write_atomically
from dataset_curation.tables import write_rows
from tfake.ambient.catalogue import named
from tfake.ambient.collection import Collection
from tfake.ambient.features import KINDS, Features
from tfake.ambient.recognition import Recognizer
from tfake.ambient.similarity import block_ncc
from thermalgen.evaluation.plots import figure_png, new_figure

_TITLES = {
    "Table 3": "block regression",
    "Table 4": "regression, other features",
    "Table 5": "PCA less its first components",
    "Table 6": "block PCA, ratio 0.99",
    "Table 7": "block PCA, ratio 0.9",
    "Table 8": "maximin",
    "Figure 8": "likeness to the own gallery",
}


class _Method(NamedTuple):
    name: str | None = None
    block: tuple[int, int] | None = None
    ratio: float | None = None


@dataclass
class Results:
    """`skipped` says why the cases that are absent could not be run."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def write(self, out: Path, caption: str) -> None:
        write_rows(out / "tables.csv", self.rows)
        tables = list(dict.fromkeys(row["table"] for row in self.rows))
        figure, panels = new_figure(len(tables))
        figure.suptitle(caption)
        for table, panel in zip(tables, panels, strict=True):
            cells = [row for row in self.rows if row["table"] == table]
            for column in dict.fromkeys(row["normalization"] for row in cells):
                line = [
                    (row["row"], row["value"]) for row in cells if row["normalization"] == column
                ]
                panel.plot(*zip(*line, strict=True), "o-", label=column)
            panel.set(ylabel=cells[0]["score"])
            panel.set_title(f"{table}: {_TITLES[table]}", fontsize=9)
            panel.tick_params("x", labelrotation=35, labelsize=8)
            panel.legend(fontsize=8)
        write_atomically(out / "tables.png", figure_png(figure))


def run_tables(
    gallery: Collection, probes: Collection, fitting: Collection, perfusion: bool
) -> Results:
    """Faces are brought to the gallery's middle room. The regressions are fitted on `fitting`.

    Tables 3 and 4 compare blood flow where that can be had, as the chapter does. With
    `perfusion`, all tables do.
    """
    if not {*gallery.subjects} & {*probes.subjects}:
        raise UserError("no probe's subject is in the gallery: check how subjects are named")
    gallery.check_apart(probes)
    fitting.check_apart(probes)
    degrees = gallery.unit == "celsius" and np.isfinite([*gallery.ambient, *probes.ambient]).all()

    @cache
    def prepared(method: _Method, flow: bool) -> tuple[Collection, Collection]:
        normalizer = None
        if method.name:
            room = None if method.name == "block-pca" else gallery.middle_room()
            normalizer = named(method.name, block=method.block, ratio=method.ratio, reference=room)
            (fitting if normalizer.NEEDS_SUBJECTS else gallery).fit(normalizer, flow)
        return gallery.normalized(normalizer, flow), probes.normalized(normalizer, flow)

    results = Results()
    for table, row, method, features in _cases():
        flow = features is not None and (perfusion or (degrees and table in ("Table 3", "Table 4")))
        try:
            known, asked = prepared(method, bool(flow))
            value = _rank1(known, asked, features) if features else _likeness(known, asked)
        except UserError as error:
            if not results.rows:  # The plainest case, so every other would fail too.
                raise
            results.skipped.append(f"{table}, {method.name or row}: {error}")
            continue
        case = {
            "table": table,
            "row": row,
            "normalization": method.name or "none",
            "of": known.unit,
        }
        results.rows.append(case | {"score": "rank1" if features else "block NCC", "value": value})
    results.skipped = list(dict.fromkeys(results.skipped))
    return results


def _cases() -> Iterator[tuple[str, str, _Method, Features | None]]:
    for kind in ("pca", "dwt"):
        for block in ((80, 60), (40, 20), (20, 20)):
            for method in (_Method(), _Method("linear", block), _Method("polynomial", block)):
                yield "Table 3", f"{kind} {block[0]}x{block[1]}", method, Features(kind)
    for kind in KINDS[2:]:
        for method in (_Method(), _Method("polynomial", (20, 20))):
            yield "Table 4", kind, method, Features(kind)
    for drop in range(6):
        yield "Table 5", f"drop {drop}", _Method(), Features("pca", drop=drop)
    for table, ratio in (("Table 6", 0.99), ("Table 7", 0.9)):
        for block in ((80, 60), (40, 30), (20, 30), (20, 20), (10, 10)):
            yield (
                table,
                f"{block[0]}x{block[1]}",
                _Method("block-pca", block, ratio),
                Features("pca"),
            )
    for name in (None, "offset", "maximin"):
        for kind in KINDS:
            yield "Table 8", kind, _Method(name), Features(kind)
    for method in (_Method(), _Method("offset"), _Method("maximin"), _Method("linear", (20, 20))):
        yield "Figure 8", method.name or "none", method, None


def _rank1(gallery: Collection, probes: Collection, features: Features) -> float:
    recognizer = Recognizer(features, accept=None).fit(gallery.faces, gallery.subjects)
    return recognizer.match(probes.faces).scores(probes.subjects, None)["rank1"]


def _likeness(gallery: Collection, probes: Collection) -> float:
    """The mean block NCC between each known probe and each of its subject's gallery faces."""
    room = gallery.middle_room()
    pairs = np.argwhere(np.array(gallery.subjects)[:, None] == probes.subjects)
    return float(np.mean([block_ncc(gallery.faces[g], probes.faces[p], room) for g, p in pairs]))
