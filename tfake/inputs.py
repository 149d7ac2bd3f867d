"""The files that a command is given, and the folder that it writes."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from dataset_curation.errors import UserError
from dataset_curation.files import refuse_foreign_folder, sole_writer
from dataset_curation.images.files import list_images
from dataset_curation.images.sequences import FRAME_SUFFIXES
from dataset_curation.sources.listing import printable

_MARK = ".tfake"


def list_inputs(
    source: Path, *others: Path | None, suffixes: Set[str] = FRAME_SUFFIXES
) -> dict[str, Path]:
    """Files by their names below `source`, without masks, and without the command's `others`:
    its output folder and its tables."""
    if not source.exists():
        raise UserError(f"no file or folder {source}")
    skipped = [other.resolve() for other in others if other]
    if any(map(source.resolve().is_relative_to, skipped)):
        raise UserError(f"the input {source} lies in the output folder: choose another")
    if not source.is_dir():
        return {printable(source.name): source}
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
    refuse_foreign_folder(out, "an earlier output", _MARK)
    with sole_writer(out):
        (out / _MARK).touch()
        yield
