"""A folder of thermal faces, aligned and stacked, with their subjects and rooms."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.geometry import resize
from dataset_curation.images.thermal import (
    THERMAL_SUFFIXES,
    Calibration,
    ThermalImage,
    read_thermal,
)
from dataset_curation.progress import progress_bar
from tfake.ambient.alignment import SHAPE, align, fitted
from tfake.ambient.arrays import as_celsius
from tfake.ambient.normalizer import Normalizer, choose_reference
from tfake.ambient.perfusion import blood_perfusion
from tfake.ambient.rooms import ESTIMATED, Rooms, subjects_of
from tfake.inputs import list_inputs, require_degrees

if TYPE_CHECKING:
    from tfake.landmarker import Landmarker


@dataclass(frozen=True)
class Collection:
    """`faces` is (N, 80, 60) in `unit`. `ambient` is NaN where unknown, and `sources` say where
    each value came from. `left_out` names the files in which no face was found."""

    names: list[str]
    faces: np.ndarray
    unit: str
    subjects: list[str]
    ambient: np.ndarray
    sources: list[str | None]
    left_out: list[str] = field(default_factory=list)

    @property
    def caveat(self) -> str:
        return f", with the ambient {ESTIMATED}" if ESTIMATED in self.sources else ""

    def middle_room(self) -> float:
        if self.unit != "celsius":
            raise UserError("the images are not radiometric")
        return float(choose_reference(None, self.ambient, len(self.names)))

    def fit(self, normalizer: Normalizer, perfusion: bool = False) -> None:
        early = perfusion and not normalizer.NEEDS_DEGREES
        normalizer.fit(self.normalized(None, early).faces, self.subjects, self.ambient)

    def normalized(self, normalizer: Normalizer | None, perfusion: bool = False) -> Self:
        """With `perfusion`, as blood flow. That needs degrees, so it comes before block PCA, and
        after the other methods, in the room that they bring the faces to."""
        faces, ambient = self.faces, self.ambient
        if normalizer and normalizer.NEEDS_DEGREES:
            faces, ambient = (
                normalizer.faces(faces, ambient),
                np.full_like(ambient, normalizer.reference_),
            )
        if perfusion:
            faces = blood_perfusion(faces, ambient)
        if normalizer and not normalizer.NEEDS_DEGREES:
            faces = normalizer.faces(faces)
        return replace(self, faces=faces, ambient=ambient)


@dataclass(frozen=True)
class Reader:
    """With a `landmarker`, files are raw frames. With `degrees`, each must have them and a room.
    `ignored` are the command's own output and table."""

    calibration: Calibration = Calibration()
    rooms: Rooms = Rooms()
    landmarker: "Landmarker | None" = None
    degrees: bool = False
    ignored: tuple[Path | None, ...] = ()

    def read(self, folder: Path, named: bool = True) -> Collection:
        """Unless subjects must be `named`, all faces count as one's."""
        files = list_inputs(folder, *self.ignored, suffixes=THERMAL_SUFFIXES)
        subjects = subjects_of(files, self.rooms.metadata) if named else dict.fromkeys(files, "")
        faces, rooms, units, left_out = {}, [], {}, []
        with progress_bar("Reading", len(files)) as bar:
            for name, path in files.items():
                frame = read_thermal(path, self.calibration)
                units[frame.unit] = path
                try:
                    face = self._face(frame)
                except UserError as error:
                    raise UserError(f"{path} {error}") from None
                if face is None:
                    left_out.append(str(path))
                else:
                    faces[name] = face
                    rooms.append(
                        (self.rooms.require if self.degrees else self.rooms.of)(path, frame)
                    )
                bar.update()
        if len(units) > 1:
            raise UserError(
                f"units differ: {', '.join(f'{p} is {unit}' for unit, p in units.items())}"
            )
        if not faces:
            raise UserError(f"no face was found in any image of {folder}")
        ambient, sources = (
            np.array([value for value, _ in rooms], float),
            [source for _, source in rooms],
        )
        names = list(faces)
        stacked = np.stack(list(faces.values()))
        return Collection(
            names, stacked, frame.unit, [subjects[n] for n in names], ambient, sources, left_out
        )

    def _face(self, frame: ThermalImage) -> np.ndarray | None:
        if self.degrees:
            require_degrees(frame)
        values = frame.values.astype(np.float32)
        if self.landmarker:
            if not (found := self.landmarker(frame)):
                return None
            face = align(values, max(found, key=lambda each: each.extent).points)
        elif values.shape[1] > values.shape[0]:
            raise UserError(
                "is wider than high, so not an aligned face: give a landmarker as --model"
            )
        elif frame.unit == "celsius" or not frame.valid.all():
            face = fitted(values)
        else:
            face = resize(values, *SHAPE)
        if frame.unit == "celsius":
            try:
                as_celsius(face[None])
            except UserError as error:
                raise UserError(f"cannot be used: {error}") from None
        if not np.nanmax(face, initial=-np.inf) > np.nanmin(face, initial=np.inf):
            raise UserError("shows a flat face")
        return face
