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
from tfake.ambient.arrays import as_celsius, face_pixels, require_degrees
from tfake.ambient.normalizer import Normalizer, choose_reference
from tfake.ambient.perfusion import blood_perfusion
from tfake.ambient.rooms import BY_FILE_NAME, ESTIMATED, Rooms, subjects_of
from tfake.inputs import list_inputs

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
    paths: list[Path] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    subjects_from: str | None = None

    @property
    def caveat(self) -> str:
        return f", with the ambient {ESTIMATED}" if ESTIMATED in self.sources else ""

    def middle_room(self) -> float:
        if self.unit != "celsius":
            raise UserError("the images are not radiometric")
        return float(choose_reference(None, self.ambient, len(self.names)))

    def check_apart(self, probes: "Collection") -> None:
        """Refuse probes that cannot be compared with these faces, or that are among them."""
        if probes.unit != self.unit:
            raise UserError(
                f"{self.paths[0]} is in {self.unit}, but {probes.paths[0]} in {probes.unit}"
            )
        for path in sorted({*self.paths} & {*probes.paths}):
            raise UserError(f"the probe {path} is also learnt from, which would flatter the scores")

    def fit(self, normalizer: Normalizer, perfusion: bool = False) -> None:
        # Cameras begin all their files alike, whoever is in them.
        alike = self.subjects_from == BY_FILE_NAME and len(set(self.subjects)) == 1
        if normalizer.NEEDS_SUBJECTS and alike:
            raise UserError(
                f"all file names begin with '{self.subjects[0]}', so they do not tell who is who: "
                "give each subject a sub-folder, or the table a column 'subject'"
            )
        source = self.normalized(None, perfusion and not normalizer.NEEDS_DEGREES)
        normalizer.fit(source.faces, self.subjects, self.ambient).unit_ = source.unit

    def normalized(self, normalizer: Normalizer | None, perfusion: bool = False) -> Self:
        """With `perfusion`, as blood flow. That needs degrees, so it comes before block PCA, and
        after the other methods, in the room that they bring the faces to."""
        faces, ambient, unit = self.faces, self.ambient, self.unit
        if normalizer and normalizer.NEEDS_DEGREES:
            faces = normalizer.faces(faces, ambient)
            ambient = np.full_like(ambient, normalizer.room())
        if perfusion:
            faces, unit = blood_perfusion(faces, ambient), "blood perfusion"
        if normalizer and not normalizer.NEEDS_DEGREES:
            if normalizer.unit_ not in (None, unit):
                raise UserError(f"the normalizer was fitted on {normalizer.unit_}, not on {unit}")
            faces = normalizer.faces(faces)
        return replace(self, faces=faces, ambient=ambient, unit=unit)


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
        """Subjects that need not be `named` are taken only from the table."""
        files = list_inputs(folder, *self.ignored, suffixes=THERMAL_SUFFIXES)
        metadata = self.rooms.metadata
        named = named or bool(metadata and metadata.has_subjects)
        subjects, subjects_from = subjects_of(files, metadata) if named else ({}, None)
        if metadata:
            metadata.check_covers(files.values())
        room_of = self.rooms.require if self.degrees else self.rooms.of
        faces, rooms, units, left_out = {}, [], {}, []
        with progress_bar("Reading", len(files)) as bar:
            for name, path in files.items():
                frame = read_thermal(path, self.calibration)
                units[frame.unit] = f"{path} is in {frame.unit}"
                try:
                    face = self._face(frame)
                except UserError as error:
                    raise UserError(f"{path} {error}") from None
                if face is None:
                    left_out.append(str(path))
                else:
                    faces[name] = face
                    rooms.append(room_of(path, frame))
                bar.update()
        if len(units) > 1:
            raise UserError(", but ".join(units.values()))
        if not faces:
            raise UserError(f"no face was found in any image of {folder}")
        return Collection(
            names=list(faces),
            faces=np.stack(list(faces.values())),
            unit=frame.unit,
            subjects=[subjects.get(name, "") for name in faces],
            ambient=np.array([value for value, _ in rooms], float),
            sources=[source for _, source in rooms],
            paths=[files[name].resolve() for name in faces],
            left_out=left_out,
            subjects_from=subjects_from,
        )

    def _face(self, frame: ThermalImage) -> np.ndarray | None:
        if self.degrees or frame.unit == "celsius":
            require_degrees(frame)
        if self.landmarker is None:
            face = _as_aligned(frame)
        elif found := self.landmarker(frame):
            face = align(frame.values, max(found, key=lambda each: each.extent).points)
        else:
            return None
        if frame.unit == "celsius":
            try:
                as_celsius(face[None])
            except UserError as error:
                raise UserError(f"cannot be used: {error}") from None
        if not np.fmax.reduce(face, axis=None) > np.fmin.reduce(face, axis=None):
            raise UserError("shows a flat face")
        return face


def _as_aligned(frame: ThermalImage) -> np.ndarray:
    values = frame.values.astype(np.float32)
    advice = "not an aligned face: give a landmarker as --model"
    if values.shape[1] > values.shape[0]:
        raise UserError(f"is wider than high, so {advice}")
    if frame.unit == "relative":
        return resize(values, *SHAPE)
    # The background is 0 in the file's own unit.
    face = fitted(np.where(face_pixels(frame.stored), values, np.nan))
    if frame.unit == "celsius" and np.isfinite(face).all():
        cool, usual, warm = np.percentile(face, [5, 50, 99])
        if warm - cool > 6 and usual - cool < (warm - usual) / 2:
            raise UserError(f"is mostly background, so {advice}")
    return face
