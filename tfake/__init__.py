"""Thermal faces: made from RGB, with their landmarks found and their temperatures compared."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dataset_curation.errors import UserError

if TYPE_CHECKING:
    from tfake.face import Face
    from tfake.landmarker import Landmarker
    from tfake.models.adapter import Adapter
    from tfake.models.thermalizer import Thermalizer

__all__ = ["Adapter", "Face", "Landmarker", "Thermalizer", "UserError"]
_HOMES = {
    "Adapter": "tfake.models.adapter",
    "Face": "tfake.face",
    "Landmarker": "tfake.landmarker",
    "Thermalizer": "tfake.models.thermalizer",
}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `tfake --help` should not wait for.
    if name not in _HOMES:
        raise AttributeError(f"module 'tfake' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
