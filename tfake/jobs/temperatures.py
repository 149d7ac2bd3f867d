"""A table and a plot of region temperatures, written a frame at a time."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.files import write_atomically
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.tables import writing_table
from tfake.ambient.arrays import as_celsius
from tfake.ambient.normalizer import Normalizer
from tfake.ambient.readings import REGIONS, Readings, normalize_readings, read_regions
from tfake.ambient.rooms import Rooms
from tfake.face import Face
from tfake.jobs.finding import Seen
from thermalgen.evaluation.plots import figure_png, new_figure

_PANELS, _POINTS = 9, 2000
_STILLS = "single images"


@dataclass
class _Series:
    """At most 2,000 points: when it fills up, every other one goes."""

    rows: list[list[float]] = field(default_factory=list)
    offered: int = 0
    every: int = 1

    def add(self, place: int, celsius: dict[str, float]) -> None:
        if self.offered % self.every == 0:
            self.rows.append([place, *(celsius.get(name, np.nan) for name in REGIONS)])
        self.offered += 1
        if len(self.rows) > _POINTS:
            self.rows, self.every = self.rows[::2], 2 * self.every


def write_temperatures(
    seen: Iterable[Seen],
    inputs: dict[str, Path],
    rooms: Rooms,
    normalizer: Normalizer | None,
    out: Path,
) -> tuple[int, int]:
    """A row for each face and frame, and one for a frame without any. Returns how many of each."""
    extra = [f"{name}_normalized" for name in REGIONS] + ["reference"] if normalizer else []
    columns = [
        "file",
        "frame",
        "face",
        "ambient",
        "ambient_source",
        *REGIONS,
        *extra,
        "empty_because",
    ]
    series: dict[str, _Series] = {}
    faces = frames = 0
    with writing_table(out / "temperatures.csv", columns) as add_row:
        for each in seen:
            assert isinstance(each.frame, ThermalImage)
            if not each.number:  # Once a file: the room does not change from frame to frame.
                room = (rooms.require if normalizer else rooms.of)(inputs[each.name], each.frame)
            shared = dict(zip(columns, (each.name, each.number, None, *room), strict=False))
            celsius = each.frame.values
            for number, face in enumerate(each.faces):
                number = number if face.track is None else face.track
                readings, normalized = _read(celsius, face, normalizer, room[0], inputs[each.name])
                row = shared | {
                    "face": number,
                    "reference": normalizer and float(normalizer.reference_),
                }
                row |= {name: round(value, 2) for name, value in readings.celsius.items()}
                row |= {f"{name}_normalized": round(value, 2) for name, value in normalized.items()}
                row["empty_because"] = "; ".join(f"{k}: {v}" for k, v in readings.empty.items())
                add_row(map(row.get, columns))
                title = f"{each.name}, face {number}" if each.in_sequence else _STILLS
                if title in series or len(series) < _PANELS:
                    line = series.setdefault(title, _Series())
                    place = each.number if each.in_sequence else line.offered + 1
                    line.add(place, normalized if normalizer else readings.celsius)
            if not each.faces:
                add_row(map((shared | {"empty_because": "no face"}).get, columns))
            faces, frames = faces + len(each.faces), frames + 1
    write_atomically(out / "temperatures.png", _plot(series or {"no face": _Series()}, normalizer))
    return faces, frames


def _read(
    celsius: np.ndarray,
    face: Face,
    normalizer: Normalizer | None,
    ambient: float | None,
    path: Path,
) -> tuple[Readings, dict[str, float]]:
    readings = read_regions(celsius, face)
    if not readings.celsius:
        return readings, {}
    try:
        as_celsius(np.array([list(readings.celsius.values())]))
        if normalizer is None or ambient is None:
            return readings, {}
        return readings, normalize_readings(readings, celsius, face, normalizer, ambient)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _plot(series: dict[str, _Series], normalizer: Normalizer | None) -> bytes:
    figure, panels = new_figure(len(series), width=6.5 if len(series) == 1 else 4.5)
    room = f", as in a room at {normalizer.reference_:g} °C" if normalizer else ""
    figure.suptitle(f"Skin temperature{room}; not a medical measurement", fontsize=9)
    for (title, line), panel in zip(series.items(), panels, strict=True):
        places, *values = np.reshape(line.rows, (-1, len(REGIONS) + 1)).T
        for name, each in zip(REGIONS, values, strict=True):
            panel.plot(places, each, "o" if title == _STILLS else ".-", markersize=4, label=name)
        panel.set(xlabel="face" if title == _STILLS else "frame", ylabel="°C")
        panel.set_title(title, fontsize=9, parse_math=False)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize=7
    )
    return figure_png(figure)
