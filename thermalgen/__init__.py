"""Thermal images from RGB: a style-conditioned flow model, its training and its evaluation."""

from typing import TYPE_CHECKING, Any

from dataset_curation.errors import UserError

if TYPE_CHECKING:
    from thermalgen.pipeline import ThermalGenPipeline

__all__ = ["ThermalGenPipeline", "UserError"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `thermalgen --help` should not wait for.
    if name == "ThermalGenPipeline":
        from thermalgen.pipeline import ThermalGenPipeline

        return ThermalGenPipeline
    raise AttributeError(f"module 'thermalgen' has no attribute {name!r}")
