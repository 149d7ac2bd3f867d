"""What every lister returns: pairs of files, and the names that make no pair."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from dataset_curation.errors import UserError
from dataset_curation.shards.manifest import Rejection
from dataset_curation.splits import Split


@dataclass(frozen=True, slots=True)
class Source:
    """A file, or with `span` the offset and size of a member of the archive at `path`."""

    path: str
    name: str
    span: tuple[int, int] | None = None

    @classmethod
    def of(cls, path: Path) -> "Source":
        return cls(str(path.absolute()), printable(path.name))

    def read(self) -> bytes:
        offset, size = self.span or (0, -1)
        try:
            with Path(self.path).open("rb") as file:
                file.seek(offset)
                return file.read(size)
        except OSError as error:
            raise UserError(f"cannot be read: {error.strerror}") from None


@dataclass(frozen=True, slots=True)
class PairFiles:
    """`name` is what the two files share. With no `split`, curation chooses one."""

    name: str
    rgb: Source
    thermal: Source
    split: Split | None


@dataclass
class Listing:
    """`official` says that the splits are somebody's decision, to be kept even if they leak."""

    pairs: list[PairFiles] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    official: bool = True

    def match(
        self,
        rgb: Iterable[tuple[str, Source]],
        thermal: Iterable[tuple[str, Source]],
        split: Split | None,
    ) -> None:
        """Add the files that pair up by their names, and reject the others."""
        sides: dict[str, tuple[list[Source], list[Source]]] = defaultdict(lambda: ([], []))
        for side, files in enumerate((rgb, thermal)):
            for name, source in files:
                sides[name][side].append(source)
        for name, (rgbs, thermals) in sides.items():
            if len(rgbs) == len(thermals) == 1:
                self.pairs.append(PairFiles(name, rgbs[0], thermals[0], split))
                continue
            names = " and ".join(source.name for source in max(rgbs, thermals, key=len))
            if rgbs and thermals:
                reason = f"{names} share a stem: keep one"
            else:
                reason = f"{names} has no {'thermal' if rgbs else 'RGB'} partner"
            self.rejections.append(Rejection(name=name, reason=reason))


def printable(name: str) -> str:
    """A file name as valid text, spelt the same whichever system composed its accents."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def stem_below(folder: Path, path: Path) -> str:
    return printable(path.relative_to(folder).with_suffix("").as_posix())
