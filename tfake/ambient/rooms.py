"""Whose face a file shows and how warm its room was: from an option, a table, or the file."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images.thermal import ThermalImage
from tfake.ambient.arrays import as_ambient, face_pixels
from tfake.ambient.metadata import Metadata

ESTIMATED = "estimated from the background"
BY_FILE_NAME = "file names"
# What FLIR cameras state until someone types in the real air temperature.
_FACTORY_AMBIENT = 20.0


@dataclass(frozen=True)
class Rooms:
    """The table's value comes first, then `given`, then the file's own tags.

    `given` is a temperature, or `tags` to trust even a camera's factory setting, or `background`
    for an estimate.
    """

    given: float | str | None = None
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.given, str | None):
            as_ambient(self.given, 1)

    def of(self, path: Path, frame: ThermalImage) -> tuple[float | None, str | None]:
        """The room's temperature, if it is known, and where that came from."""
        if self.metadata and (value := self.metadata.ambient(path)) is not None:
            return value, "table"
        if self.given == "background":
            return _background(frame, path), ESTIMATED
        if not isinstance(self.given, str | None):
            return self.given, "option"
        if frame.ambient is not None and (self.given or frame.ambient != _FACTORY_AMBIENT):
            return frame.ambient, "tags"
        return None, None

    def require(self, path: Path, frame: ThermalImage) -> tuple[float, str]:
        value, source = self.of(path, frame)
        if value is None or source is None:
            table = f"{self.metadata.path} has none for it; " if self.metadata else ""
            tags = "its tags hold only the factory's 20 °C; " if frame.ambient is not None else ""
            raise UserError(
                f"the ambient temperature of {path} is missing: {table}{tags}"
                "give --ambient or --metadata"
            )
        return value, source


def subjects_of(files: dict[str, Path], metadata: Metadata | None) -> tuple[dict[str, str], str]:
    """Each file's subject, and where they came from: the table; else the sub-folders; else what
    precedes `_`, `-` or a space."""
    if metadata and metadata.has_subjects:
        return {name: metadata.subject(path) for name, path in files.items()}, "table"
    loose = [name for name in files if "/" not in name]
    if not loose:
        return {name: name.partition("/")[0] for name in files}, "folders"
    if len(loose) < len(files):
        raise UserError(f"{files[loose[0]]} lies beside the subjects' folders: move it into one")
    return {name: re.split(r"[_\- ]", PurePosixPath(name).stem)[0] for name in files}, BY_FILE_NAME


def _background(frame: ThermalImage, path: Path) -> float:
    """The cooler part of a frame is walls, which are near the air's temperature."""
    values = frame.values[::2, ::2]
    values = values[face_pixels(values)]
    if frame.unit == "celsius" and values.size:
        cool, warm = np.percentile(values, [15, 99.9])
        if warm - cool > 5 and values.size > 0.9 * frame.stored[::2, ::2].size:
            return round(float(cool), 2)
    raise UserError(f"{path} shows no background in degrees to estimate the ambient from")
