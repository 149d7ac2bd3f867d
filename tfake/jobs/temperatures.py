"""A table and a plot of region temperatures, written a frame at a time."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.files import write_atomically
from dataset_curation.images.thermal import FACE_WINDOW, ThermalImage
from dataset_curation.tables import writing_table
from tfake.ambient.arrays import as_celsius
from tfake.ambient.normalizer import Normalizer
from tfake.ambient.readings import REGIONS, normalize_readings, read_regions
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

    def add(self, row: list[float]) -> None:
        if self.offered % self.every == 0:
            self.rows.append(row)
        self.offered += 1
        if len(self.rows) > _POINTS:
            self.rows, self.every = self.rows[::2], 2 * self.every


@dataclass
class Written:
    """`problems` holds each file's first, such as a missing ambient. `usable` faces had none."""

    faces: int = 0
    frames: int = 0
    usable: int = 0
    problems: dict[str, str] = field(default_factory=dict)


def write_temperatures(
    seen: Iterable[Seen],
    inputs: dict[str, Path],
    rooms: Rooms,
    normalizer: Normalizer | None,
    out: Path,
) -> Written:
    """A row for each face and frame, and one for a frame without any.

    A problem leaves cells empty, with its reason. If every face has one, the first is raised.
    """
    suffix = "_normalized" if normalizer else ""
    columns = ["file", "frame", "face", "ambient", "ambient_source", *REGIONS]
    columns += [*(name + suffix for name in REGIONS), "reference"] if normalizer else []
    columns += ["empty_because"]
    done, series = Written(), dict[str, _Series]()
    with writing_table(out / "temperatures.csv", columns) as add_row:
        for each in seen:
            assert isinstance(each.frame, ThermalImage)
            if not each.number:  # Once a file: the room does not change from frame to frame.
                room, trouble = _room(rooms, inputs[each.name], each.frame, bool(normalizer))
                if trouble and len(inputs) == 1:
                    raise UserError(trouble)
            shared = {"file": each.name, "frame": each.number, **room}
            celsius, done.frames = each.frame.values, done.frames + 1
            for number, face in enumerate(each.faces):
                row, problem = _row(celsius, face, None if trouble else normalizer, room, trouble)
                row |= shared | {"face": number if face.track is None else face.track}
                add_row(map(row.get, columns))
                done.faces, done.usable = done.faces + 1, done.usable + (not problem)
                if problem:
                    done.problems.setdefault(
                        each.name, trouble or f"{inputs[each.name]}: {problem}"
                    )
                title = f"{each.name}, face {row['face']}" if each.in_sequence else _STILLS
                if title in series or len(series) < _PANELS:
                    line = series.setdefault(title, _Series())
                    place = each.number if each.in_sequence else line.offered + 1
                    line.add([place, *(row.get(name + suffix, np.nan) for name in REGIONS)])
            if not each.faces:
                add_row(map((shared | {"empty_because": _why_no_face(celsius)}).get, columns))
        if done.problems and not done.usable:
            raise UserError(next(iter(done.problems.values())))
    write_atomically(out / "temperatures.png", _plot(series or {"no face": _Series()}, normalizer))
    return done


def _why_no_face(celsius: np.ndarray) -> str:
    """A wrong unit can put the whole frame below the degrees that the landmarker sees."""
    lowest = FACE_WINDOW[0]
    return "no face" if (celsius > lowest).any() else f"no face: nothing is over {lowest:g} °C"


def _room(
    rooms: Rooms, path: Path, frame: ThermalImage, needed: bool
) -> tuple[dict[str, Any], str]:
    try:
        ambient, source = (rooms.require if needed else rooms.of)(path, frame)
    except UserError as error:
        return {}, str(error)
    return {"ambient": ambient, "ambient_source": source}, ""


def _row(
    celsius: np.ndarray,
    face: Face,
    normalizer: Normalizer | None,
    room: dict[str, Any],
    problem: str,
) -> tuple[dict[str, Any], str]:
    readings, values = read_regions(celsius, face), dict[str, float]()
    try:
        if readings.celsius:
            as_celsius(np.array([list(readings.celsius.values())]))
            values |= readings.celsius
        if readings.celsius and normalizer:
            moved = normalize_readings(readings, celsius, face, normalizer, room["ambient"])
            values |= {f"{name}_normalized": value for name, value in moved.items()}
            values["reference"] = normalizer.room()
    except UserError as error:
        problem = str(error)
    reasons = [f"{name}: {why}" for name, why in readings.empty.items()] + [problem] * bool(problem)
    row = {name: round(value, 2) for name, value in values.items()}
    return {**row, "empty_because": "; ".join(reasons)}, problem


def _plot(series: dict[str, _Series], normalizer: Normalizer | None) -> bytes:
    figure, panels = new_figure(len(series), width=6.5 if len(series) == 1 else 4.5)
    room = f", as in a room at {normalizer.room():g} °C" if normalizer else ""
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
