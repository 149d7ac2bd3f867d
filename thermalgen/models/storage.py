"""Finding, reading and writing model folders: JSON and safetensors, never pickles."""

import hashlib
import pickle
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from dataset_curation.errors import UserError
from dataset_curation.files import replacing

DESCRIPTION = "thermalgen.json"


def find_model(name: str | Path) -> Path:
    """The folder of a model given as a folder, a training run or a Hub id."""
    path = Path(name).expanduser()
    if (path / "model" / DESCRIPTION).exists():
        return path / "model"
    if path.is_dir():
        return path
    if path.exists():
        raise UserError(f"{path} is a file: give the model's folder")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(name)) or path.parent.exists():
        raise UserError(f"no model folder {path}")
    try:
        return Path(snapshot_download(str(name), allow_patterns=["*.json", "*.safetensors"]))
    except Exception as error:  # The Hub client raises its HTTP library's errors beside its own.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{name} is no folder here, and the Hub did not give it: {cause}") from None


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"weights {path} are missing, truncated or damaged: {error}") from None


def read_state(path: Path) -> dict[str, Tensor]:
    """Someone else's weights: safetensors, or a `torch.save` of plain tensors."""
    if path.suffix == ".safetensors":
        return read_tensors(path)
    try:
        state = dict(torch.load(path, "cpu", weights_only=True))
        if all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items()):
            return state
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (pickle.UnpicklingError, RuntimeError, EOFError, TypeError, ValueError, LookupError):
        pass
    raise UserError(f"{path} is damaged, or holds more than plain tensors")


def write_tensors(
    tensors: Mapping[str, Tensor], path: Path, metadata: Mapping[str, str] = {}
) -> None:
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode
        try:
            plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
            save_file(plain, partial, metadata={"format": "pt", **metadata})
        except SafetensorError as error:
            raise UserError(f"cannot write {path}: {error}") from None
        # safetensors makes its files private, which would hide a model from the rest of a lab.
        partial.chmod(mode)


def assign_weights(network: nn.Module, tensors: Mapping[str, Tensor], source: Path) -> None:
    """Give `network`, which may be on the meta device, exactly these tensors in float32."""
    wanted = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    found = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    for name in wanted | found:
        if wanted.get(name) != found.get(name):
            raise UserError(
                f"weights {source} do not fit the model: '{name}' is "
                f"{found.get(name, 'absent')} where {wanted.get(name, 'nothing')} is expected"
            )
    # Copied, because the tensors map a file that a running job may replace.
    copies = {
        name: tensor.to(torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True)
        for name, tensor in tensors.items()
    }
    network.load_state_dict(copies, assign=True)


def weights_hash(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().flatten().numpy())
    return digest.hexdigest()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once all are written.

    The description moves last, so a folder that has one is a whole model.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".", suffix=".partial") as scratch:
        yield Path(scratch)
        files = [path for path in Path(scratch).rglob("*") if path.is_file()]
        for path in sorted(files, key=lambda path: path.name == DESCRIPTION):
            target = folder / path.relative_to(scratch)
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
