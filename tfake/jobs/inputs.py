"""The files that a command is given, the folder that it writes, and the faces in each frame."""

from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from dataset_curation.errors import UserError
from dataset_curation.files import refuse_foreign_folder, sole_writer
from dataset_curation.images.files import list_images
from dataset_curation.images.sequences import FRAME_SUFFIXES, Frame, read_frames
from dataset_curation.images.thermal import Calibration, ThermalImage
from dataset_curation.progress import progress_bar
from dataset_curation.sources.listing import printable
from tfake.face import Face

if TYPE_CHECKING:
    from tfake.landmarker import Landmarker


def list_inputs(
    source: Path, *others: Path | None, suffixes: Set[str] = FRAME_SUFFIXES
) -> dict[str, Path]:
    """Files by their names below `source`, without masks, and without the command's `others`:
    its output folder and its tables."""
    if not source.exists():
        raise UserError(f"no file or folder {source}")
    if not source.is_dir():
        return {printable(source.name): source}
    skipped = [other.resolve() for other in others if other]
    if source.resolve() in skipped:
        raise UserError(f"the output folder must differ from the input folder {source}")
    skipped = [other for other in skipped if other.is_relative_to(source.resolve())]
    paths = [
        path
        for path in list_images(source, suffixes)
        if not path.name.endswith("_seg.png")
        and not any(map(path.resolve().is_relative_to, skipped))
    ]
    if not paths:
        raise UserError(f"no images in {source}")
    return {printable(path.relative_to(source).as_posix()): path for path in paths}


def distinct_stems(inputs: dict[str, Path]) -> dict[str, Path]:
    """The inputs by their names without an extension, which outputs are named after."""
    stems: dict[str, Path] = {}
    for name, path in inputs.items():
        if stems.setdefault(stem := str(PurePosixPath(name).with_suffix("")), path) != path:
            raise UserError(f"{stems[stem]} and {path} would give the same output: rename one")
    return stems


@contextmanager
def output_folder(out: Path) -> Iterator[None]:
    """Hold a folder that is new, empty, or an earlier command's."""
    refuse_foreign_folder(out, "an earlier output")
    with sole_writer(out):
        yield


def require_degrees(frame: Frame) -> None:
    if not isinstance(frame, ThermalImage) or frame.unit == "relative":
        raise UserError("is an 8-bit picture, not radiometric, so it holds no temperatures")
    if frame.unit == "counts":
        raise UserError(
            "holds numbers of no known unit: give --unit, with --scale and --offset if any"
        )


@dataclass(frozen=True)
class Seen:
    """`number` counts a file's frames from 0."""

    name: str
    number: int
    in_sequence: bool
    frame: Frame
    faces: list[Face]


def see_all(
    landmarker: "Landmarker",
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
