"""The faces in every frame of some files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from dataset_curation.errors import UserError
from dataset_curation.images.sequences import Frame, read_frames
from dataset_curation.images.thermal import Calibration
from dataset_curation.progress import progress_bar
from tfake.face import Face
from tfake.landmarker import Landmarker


@dataclass(frozen=True)
class Seen:
    """`number` counts a file's frames from 0."""

    name: str
    number: int
    in_sequence: bool
    frame: Frame
    faces: list[Face]


def see_all(
    landmarker: Landmarker,
    inputs: dict[str, Path],
    calibration: Calibration,
    unreadable: list[str],
    check: Callable[[Frame], Any] = lambda frame: None,
    strategy: Any = "search",
    **settings: Any,
) -> Iterator[Seen]:
    """Every frame's faces, tracked through a file of several. Files that fail to be read, or to
    pass `check`, join `unreadable`. If none is left, the first fault is raised."""

    def frames_of(path: Path) -> Iterator[Frame]:
        try:
            for frame in read_frames(path, calibration):
                try:
                    check(frame)
                except UserError as error:
                    raise UserError(f"{path} {error}") from None
                yield frame
        except UserError as error:
            unreadable.append(str(error))

    with progress_bar("Finding faces", None, unit="frame") as bar:
        seen = 0
        for name, path in inputs.items():
            rest = frames_of(path)
            first = list(islice(rest, 2))
            if len(first) > 1 and strategy == "search":
                latest: list[Frame] = []
                found = landmarker.track(_noting(chain(first, rest), latest), **settings)
                pairs: Iterator[tuple[Frame, list[Face]]] = ((latest[0], faces) for faces in found)
            else:
                pairs = ((f, landmarker(f, strategy, **settings)) for f in chain(first, rest))
            for number, (frame, faces) in enumerate(pairs):
                yield Seen(name, number, len(first) > 1, frame, faces)
                seen += 1
                bar.update()
    if not seen:
        raise UserError(unreadable[0] if unreadable else "the input holds no frames")


def _noting(frames: Iterator[Frame], latest: list[Frame]) -> Iterator[Frame]:
    """`itertools.tee` would hold dozens of frames at a time."""
    for frame in frames:
        latest[:] = [frame]
        yield frame
