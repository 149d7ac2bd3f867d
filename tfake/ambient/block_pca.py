"""Block PCA (IFN, E5 to E8): drop the direction in which each block varies most."""

from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA

from dataset_curation.errors import UserError
from tfake.ambient.arrays import Block, as_faces, check_size, filled, in_blocks
from tfake.ambient.normalizer import Normalizer


class BlockPCA(Normalizer):
    """Per block, keep components up to `ratio` of the variance, and `drop` the first of them.

    It needs neither degrees nor the room's temperature. `transform` joins what remains into one
    vector for each face, and `faces` shows those as images, which lie equally far apart.
    """

    METHOD = "block-pca"
    NEEDS_DEGREES = False
    FITTED = ("mean_", "components_", "counts_")

    def __init__(self, block: Block = (20, 30), ratio: float = 0.9, drop: int = 1) -> None:
        self.block, self.ratio, self.drop = block, ratio, drop

    def fit(self, X: Any, y: Any = None, ambient: Any = None) -> Self:
        if not 0 < self.ratio <= 1 or self.drop < 0:
            raise UserError("the ratio must be above 0 and at most 1, and drop 0 or more")
        faces = filled(as_faces(X)).astype(float)
        kept = []
        for pixels in self._blocks(faces):
            components = np.empty((0, pixels.shape[1]))
            if np.ptp(pixels, axis=0).any():  # A corner may be background in every face.
                pca = PCA(svd_solver="full").fit(pixels)
                shares = pca.explained_variance_ratio_.cumsum()
                count = np.searchsorted(shares, self.ratio - 1e-9) + 1
                components = pca.components_[self.drop : count]
            kept.append(components)
        if not any(map(len, kept)):
            raise UserError(
                "no component is left: fit on more faces, raise the ratio, or drop fewer"
            )
        # In the order that they are saved in, since a product's rounding depends on it.
        self.mean_, self.components_ = faces.mean(0), np.ascontiguousarray(np.concatenate(kept))
        self.counts_ = np.array([len(each) for each in kept])
        return self

    def transform(self, X: Any, ambient: Any = None) -> np.ndarray:
        self._check_fitted()
        faces = filled(as_faces(X))
        check_size(faces, self.mean_.shape)
        pairs = zip(self._blocks(faces - self.mean_), self._parts(self.components_), strict=True)
        return np.hstack([pixels @ components.T for pixels, components in pairs])

    def faces(self, X: Any, ambient: Any = None) -> np.ndarray:
        pairs = zip(self._parts(self.transform(X).T), self._parts(self.components_), strict=True)
        blocks = np.stack([scores.T @ components for scores, components in pairs], axis=1)
        (height, width), (down, across) = self.mean_.shape, self.block
        tiles = blocks.reshape(-1, height // down, width // across, down, across).swapaxes(2, 3)
        return tiles.reshape(-1, height, width) + self.mean_

    def _blocks(self, faces: np.ndarray) -> np.ndarray:
        """(blocks, N, pixels)."""
        blocks = in_blocks(faces, self.block).transpose(1, 3, 0, 2, 4)
        return blocks.reshape(-1, len(faces), self.block[0] * self.block[1])

    def _parts(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, self.counts_.cumsum()[:-1])
