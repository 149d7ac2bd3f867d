"""How alike two faces are. Each function takes two faces (H, W) or two batches (N, H, W)."""

from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from tfake.ambient.arrays import Block, as_ambient, as_celsius, block_means


def ncc(first: Any, second: Any) -> Any:
    """E11: the cosine between the two, over the pixels that are NaN in neither."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.ndim < 2 or first.shape[-2:] != second.shape[-2:]:
        raise UserError(f"faces of {first.shape} and {second.shape} cannot be compared")
    both = np.isfinite(first) & np.isfinite(second)
    first, second = np.where(both, first, 0), np.where(both, second, 0)
    norms = np.linalg.norm(first, axis=(-2, -1)) * np.linalg.norm(second, axis=(-2, -1))
    if not np.all(norms):
        raise UserError("a face is empty, so it has no direction to compare")
    return (first * second).sum((-2, -1)) / norms


def block_ncc(first: Any, second: Any, reference: float, block: Block = (20, 20)) -> Any:
    """E13: the cosine between the blocks' mean temperatures above the `reference` ambient."""
    (room,) = as_ambient(reference, 1, "reference")

    def above(faces: Any) -> np.ndarray:
        faces = np.asarray(faces)
        means = block_means(as_celsius(faces[None] if faces.ndim == 2 else faces), block) - room
        return means[0] if faces.ndim == 2 else means

    return ncc(above(first), above(second))
