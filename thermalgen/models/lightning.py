"""Reading a Lightning `.ckpt`'s tensors and plain values, without running its pickled code."""

import collections
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from dataset_curation.errors import UserError

_ALLOWED = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
}


class _Inert(dict):
    """Stands in for every other class or function that a pickle names, keeping only its fields."""

    def __init__(self, *_arguments: Any, **_keywords: Any) -> None:
        pass

    def __call__(self, *_arguments: Any, **_keywords: Any) -> "_Inert":
        return _Inert()

    def __setstate__(self, state: Any) -> None:
        self.update(state if isinstance(state, dict) else {})

    def append(self, _item: Any) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _ALLOWED.get((module, name), _Inert)


def find_checkpoint(name: str | Path) -> Path | None:
    """The `.ckpt` that `name` is, or that it holds where the authors' runs keep theirs."""
    path = Path(name).expanduser()
    places = path, path / "last.ckpt", path / "checkpoints" / "last.ckpt"
    return next((place for place in places if place.suffix == ".ckpt" and place.is_file()), None)


def holds_vae(tensors: Mapping[str, torch.Tensor]) -> bool:
    """Whether a checkpoint's own model is an autoencoder, not a transformer."""
    return "model.encoder.conv_in.weight" in tensors


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The model's config and its tensors.

    `weights_only=True` would refuse the whole file for Lightning's own harmless classes.
    """
    reader: Any = ModuleType("restricted_pickle")
    reader.Unpickler = _Unpickler
    try:
        # torch hands older files and TorchScript archives to loaders that are not restricted.
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise UserError(f"{path} is a TorchScript program, not a checkpoint")
        stored = torch.load(path, "cpu", pickle_module=reader, weights_only=False, mmap=True)
        return dict(stored["hyper_parameters"]["model_config"]), dict(stored["state_dict"])
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise UserError(f"{path} is truncated or damaged: {error}") from None
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(f"{path} is not a checkpoint of ThermalGen's: no {error}") from None
