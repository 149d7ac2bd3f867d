"""Files of dense points for many images: an `.npz`, or T-FAKE's pickle, which is never run."""

import codecs
import pickle
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.sources.listing import printable


class DenseLabels:
    """Points as fractions of an image's width and height, by that image's path or file name."""

    def __init__(self, path: Path) -> None:
        self._by_name: dict[str, list[tuple[tuple[str, ...], np.ndarray]]] = {}
        for key, points in _read(path).items():
            if points.ndim != 2 or points.shape[1] < 2 or points.dtype.kind != "f":
                raise UserError(f"{path}: '{key}' is {points.shape}, not rows of x and y")
            if np.nanmedian(np.abs(points[:, :2])) > 2:
                raise UserError(f"{path}: '{key}' is in pixels, not fractions of the image")
            parts = PurePosixPath(printable(key).replace("\\", "/")).parts
            entry = parts, points[:, :2].astype(np.float32)
            self._by_name.setdefault(parts[-1] if parts else "", []).append(entry)

    def of(self, image: str) -> np.ndarray | None:
        """The points under the longest key that the image's path ends with."""
        parts = PurePosixPath(printable(image)).parts
        found = [e for e in self._by_name.get(parts[-1], []) if parts[-len(e[0]) :] == e[0]]
        return max(found, key=lambda entry: len(entry[0]))[1] if found else None


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
        with path.open("rb") as file:
            stored = _Unpickler(file).load()
        return {str(key): value.array() for key, value in stored.items()}
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None
    except (pickle.UnpicklingError, zipfile.BadZipFile, *_MALFORMED) as error:
        raise UserError(f"{path} is not a table of point arrays by file name: {error}") from None


_MALFORMED = (EOFError, ValueError, TypeError, AttributeError, LookupError, MemoryError)


class _Record:
    """Stands in for NumPy's arrays and types, whose own constructors trust what they are given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> np.ndarray:
        if self.state:
            _, shape, kind, by_column, content = self.state
        else:  # Protocol 5.
            content, kind, shape, order = self.arguments[:4]
            by_column = order == "F"
        if kind.arguments[0] not in ("f2", "f4", "f8"):
            raise ValueError(f"it holds values of type {kind.arguments[0]}")
        values = np.frombuffer(content, kind.state[1] + kind.arguments[0])
        return values.reshape(shape, order="F" if by_column else "C")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        arrays = ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if module.partition(".")[0] == "numpy" and name in arrays:
            return _Record
        if (module, name) == ("_codecs", "encode"):  # How protocol 2 writes bytes.
            return lambda text, _: codecs.latin_1_encode(text)[0]
        raise pickle.UnpicklingError(f"it would run {module}.{name}")
