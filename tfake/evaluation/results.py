"""An evaluation's files: tables, the error-against-rejection curve, and a sheet of examples."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dataset_curation.files import replacing, write_atomically
from dataset_curation.tables import write_rows, writing_table
from tfake.evaluation.landmarks import Record, Scored, rejection_curve
from thermalgen.evaluation.plots import figure_png, new_figure
from thermalgen.evaluation.sheets import Row, draw_sheet


def write_scores(table: Sequence[Mapping[str, Any]], rows: Sequence[Row], out: Path) -> None:
    write_rows(out / "scores.csv", table)
    if rows:
        with replacing(out / "sheet.png") as partial:
            draw_sheet(rows).save(partial, "PNG")


def write_landmark_results(scored: Scored, out: Path) -> None:
    write_scores(scored.table(), picture_rows(scored.pictures), out)
    with writing_table(out / "images.csv", [each.name for each in fields(Record)]) as add_row:
        for record in scored.records:
            add_row(" ".join(cell) if isinstance(cell, tuple) else cell for cell in astuple(record))
    curves = {key: c for key, each in scored.groups().items() if (c := rejection_curve(each))}
    columns = ["style", "subset", "threshold", "failure_rate", "nme_box"]
    with writing_table(out / "rejection.csv", columns) as add_row:
        for key, curve in curves.items():
            for point in curve:
                add_row([*key, *point])
    if styles := list(dict.fromkeys(style for style, _ in curves)):
        figure, panels = new_figure(len(styles))
        for (style, subset), curve in curves.items():
            panel = panels[styles.index(style)]
            panel.plot(*np.array(curve).T[1:], ".-", markersize=2, label=subset)
            panel.set(
                title=style, xlabel="share of frames rejected", ylabel="NME by box of the rest"
            )
            panel.legend(fontsize=8)
        write_atomically(out / "rejection.png", figure_png(figure))


def picture_rows(pictures: Mapping[str, Sequence[np.ndarray]]) -> list[Row]:
    return [
        (caption, {str(n): torch.from_numpy(picture) for n, picture in enumerate(row, 1)})
        for caption, row in pictures.items()
    ]
