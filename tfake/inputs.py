"""The files that a command is given, and the folder that it writes."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from dataset_curation.errors import UserError
from dataset_curation.files import refuse_foreign_folder, sole_writer
from dataset_curation.images.files import list_images
from dataset_curation.images.sequences import FRAME_SUFFIXES, Frame
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.sources.listing import printable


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
