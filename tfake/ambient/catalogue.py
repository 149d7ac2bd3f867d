"""The normalizations by the names that commands use, and reading one from its file."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from dataset_curation.errors import UserError
from tfake.ambient.block_pca import BlockPCA
from tfake.ambient.normalizer import METADATA_KEY, Normalizer, NormalizerDescription
from tfake.ambient.regression import BlockRegression
from tfake.ambient.shifts import ConstantOffset, Maximin

NORMALIZERS: dict[str, tuple[type[Normalizer], dict[str, Any]]] = {
    "maximin": (Maximin, {}),
    "linear": (BlockRegression, {"degree": 1}),
    "polynomial": (BlockRegression, {"degree": 2}),
    "block-pca": (BlockPCA, {}),
    "offset": (ConstantOffset, {}),
}


def named(name: str, **settings: Any) -> Normalizer:
    """Settings that are None keep their defaults."""
    kind, defaults = NORMALIZERS[name]
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given.keys() - kind().get_params():
        raise UserError(f"{key} does not apply to {name}")
    return kind(**defaults | given)


def load(path: str | Path) -> Normalizer:
    """A normalizer that `save` wrote."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {})[METADATA_KEY]
            described = NormalizerDescription.of_json(text, Path(path))
            kind = {kind.METHOD: kind for kind, _ in NORMALIZERS.values()}[described.method]
            settings = {
                k: tuple(v) if isinstance(v, list) else v for k, v in described.parameters.items()
            }
            normalizer = kind(**settings)
            normalizer.unit_ = described.unit
            for name in kind.FITTED:
                setattr(normalizer, name, file.get_tensor(name))
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise UserError(f"{path} is missing, damaged or not a saved normalizer: {error}") from None
    return normalizer
