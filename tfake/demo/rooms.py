"""How the regions of simulated people respond to the room."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.faces.layouts import CONDITIONS
from dataset_curation.tables import read_table
from tfake.ambient.metadata import SUBJECT_COLUMNS, ambient_column, ambient_in
from tfake.ambient.regression import BlockRegression
from tfake.regions import TABLE_5

PARTS = "forehead", "cheek", "eye", "nose", "mouth", "chin"


@dataclass(frozen=True)
class RoomResponse:
    """For each of `PARTS`: its `mean` in the middle of the `rooms`, and its `slope` per degree of
    the room. `between` is the covariance among people, and `residual` among a person's sittings."""

    rooms: tuple[float, float]
    mean: np.ndarray
    slope: np.ndarray
    between: np.ndarray
    residual: np.ndarray

    @classmethod
    def of_table_5(cls) -> Self:
        """The line through T-FAKE's cold and warm values, with a spread of our own choosing."""
        cold, warm = np.array(
            [TABLE_5[k] for k in ("skin", "skin", "eye", "nose", "lip", "skin")]
        ).T
        rooms, unit = (CONDITIONS["cold"], CONDITIONS["warm"]), np.eye(len(PARTS))
        return cls(
            rooms,
            (cold + warm) / 2,
            (warm - cold) / (rooms[1] - rooms[0]),
            0.16 * unit,
            0.04 * unit,
        )

    @classmethod
    def fit(cls, path: Path) -> Self:
        """From a table with a row for each subject and room."""
        table = read_table(path)
        who, room = table.require(*SUBJECT_COLUMNS), ambient_column(table) or ""
        parts = [table.require(part) for part in PARTS]
        with table.reading():
            rows = [[ambient_in(row, room), *map(row.number, parts)] for row in table.rows]
            values = np.array(rows, float).reshape(-1, len(PARTS) + 1)
            for row in np.flatnonzero(np.isnan(values).any(axis=1))[:1]:
                raise UserError(f"line {table.rows[row].line} has an empty cell")
            names, subjects = np.unique([row.text(who) for row in table.rows], return_inverse=True)
            ambient, celsius = values[:, 0], values[:, 1:]
            if len(names) < 2 or len(values) < len(names) + 2:
                raise UserError("it needs at least two subjects, each in several rooms")
            rooms = float(ambient.min()), float(ambient.max())
            line = BlockRegression(reference=sum(rooms) / 2).fit(celsius, subjects, ambient)
        level = line.transform(celsius, ambient)
        people = np.stack([level[subjects == each].mean(0) for each in range(len(names))])
        residual = np.cov((level - people[subjects]).T, ddof=len(names) + 1)
        return cls(rooms, people.mean(0), line.coefficients_.flatten(), np.cov(people.T), residual)

    def person(self, random: np.random.Generator) -> np.ndarray:
        return random.multivariate_normal(self.mean, self.between)

    def sitting(
        self, person: np.ndarray, ambient: float, random: np.random.Generator
    ) -> np.ndarray:
        expected = person + self.slope * (ambient - sum(self.rooms) / 2)
        return random.multivariate_normal(expected, self.residual)
