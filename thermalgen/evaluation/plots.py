"""The report's charts, as PNG bytes."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from thermalgen.evaluation.metrics import HIGHER_IS_BETTER
from thermalgen.evaluation.tables import Table, computed

_MIN_POINTS = 10


def sweep_curves(table: Table) -> bytes:
    """A panel for each metric, with a line for each style."""
    metrics = computed(table)
    figure, panels = new_figure(len(metrics))
    for metric, panel in zip(metrics, panels, strict=False):
        for style in dict.fromkeys(row["style"] for row in table):
            rows = [row for row in table if row["style"] == style and metric in row]
            points = sorted((float(row["guidance"]), float(row[metric])) for row in rows)
            panel.plot([x for x, _ in points], [y for _, y in points], "o-", label=style)
        better = "higher" if metric in HIGHER_IS_BETTER else "lower"
        panel.set(title=f"{metric} ({better} is better)", xlabel="guidance scale")
    panels[0].legend()
    return figure_png(figure)


def feature_maps(groups: Mapping[str, Mapping[str, np.ndarray]]) -> bytes | None:
    """For each titled group of named sets of features, a t-SNE of those sets together."""
    from sklearn.manifold import TSNE

    groups = {t: sets for t, sets in groups.items() if sum(map(len, sets.values())) >= _MIN_POINTS}
    if not groups:
        return None
    figure, panels = new_figure(len(groups))
    for (title, sets), panel in zip(groups.items(), panels, strict=False):
        features = np.concatenate(list(sets.values()))
        points = TSNE(perplexity=min(30, len(features) / 4), random_state=0).fit_transform(features)
        ends = np.cumsum([len(each) for each in sets.values()])[:-1]
        for name, part in zip(sets, np.split(points, ends), strict=True):
            panel.scatter(*part.T, s=9, alpha=0.75, label=name)
        panel.set(title=title, xticks=[], yticks=[])
        panel.legend(fontsize=8)
    return figure_png(figure)


def new_figure(count: int, width: float = 3.4) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(width * columns, 3.1 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def figure_png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
