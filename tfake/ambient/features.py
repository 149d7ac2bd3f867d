"""The chapter's five kinds of features, as one scikit-learn transformer."""

import warnings
from typing import Any, Self

import numpy as np
import pywt
from scipy.linalg import eigh
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from dataset_curation.errors import UserError
from tfake.ambient.arrays import as_faces, check_size, filled

KINDS = ("pca", "dwt", "2dlda", "dwt-pca", "pca-lda")
_DEFAULT_COMPONENTS = {"2dlda": 8}
# Without it, LDA trusts the directions in which a few images happen not to vary.
_SHRINKAGE = 0.05
_WAVELET, _LEVELS = "haar", 2


class Features(TransformerMixin, BaseEstimator):
    """The default `kind` is `pca-lda`, or `pca` where subjects have under two images each.

    `components` is how many of PCA's, or of 2DLDA's, are kept. PCA keeps all by default,
    and leaves out its first `drop`. The wavelet features are the coarse band of two Haar levels."""

    def __init__(
        self, kind: str | None = None, components: int | None = None, drop: int = 0
    ) -> None:
        self.kind, self.components, self.drop = kind, components, drop

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` names each face's subject, which the two kinds of LDA need."""
        faces, subjects = filled(as_faces(X)).astype(float), len(set(() if y is None else y))
        self.kind_ = self.kind or ("pca-lda" if 0 < 2 * subjects <= len(faces) else "pca")
        if self.kind_ not in KINDS:
            raise UserError(f"features must be {', '.join(KINDS)}, not {self.kind_!r}")
        if (self.drop and "pca" not in self.kind_) or (self.components and self.kind_ == "dwt"):
            raise UserError(f"{self.kind_} has no principal components to choose among")
        self.shape_, most = faces.shape[1:], self.components or _DEFAULT_COMPONENTS.get(self.kind_)
        if not np.ptp(faces, axis=0).any():
            raise UserError("features need at least two faces that differ")
        if "lda" in self.kind_ and not 1 < subjects < len(faces):
            raise UserError(f"{self.kind_} needs two subjects, and some with several images")
        if self.kind_ == "2dlda":
            self.projection_ = _lda_2d(faces, np.asarray(y))[:, :most]
        elif "pca" in self.kind_:
            rows = self._rows(faces)
            # Beyond this rank, the scatter within subjects that LDA divides by would be singular.
            rank = min(len(faces) - (subjects if self.kind_ == "pca-lda" else 1), rows.shape[1])
            if self.drop >= (count := min((most or rank) + self.drop, rank)):
                raise UserError(f"dropping {self.drop} of {count} components leaves none")
            self.pca_ = PCA(count, svd_solver="full").fit(rows)
        if self.kind_ == "pca-lda":
            lda = LinearDiscriminantAnalysis("eigen", _SHRINKAGE)
            # It warns of each subject that has one image, which is no fault here.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                self.lda_ = lda.fit(self._principal(faces), y)
        return self

    def transform(self, X: Any) -> np.ndarray:
        faces = filled(as_faces(X)).astype(float)
        check_size(faces, self.shape_)
        if self.kind_ == "2dlda":
            return (faces @ self.projection_).reshape(len(faces), -1)
        if self.kind_ == "dwt":
            return self._rows(faces)
        principal = self._principal(faces)
        return self.lda_.transform(principal) if self.kind_ == "pca-lda" else principal

    def _rows(self, faces: np.ndarray) -> np.ndarray:
        coarse = pywt.wavedec2(faces, _WAVELET, level=_LEVELS)[0] if "dwt" in self.kind_ else faces
        return coarse.reshape(len(faces), -1)

    def _principal(self, faces: np.ndarray) -> np.ndarray:
        return self.pca_.transform(self._rows(faces))[:, self.drop :]


def _lda_2d(faces: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """(W, W): mixtures of columns, from the one that best tells subjects apart to the worst."""
    names, numbers = np.unique(subjects, return_inverse=True)
    means = np.stack([faces[numbers == each].mean(0) for each in range(len(names))])[numbers]
    width = faces.shape[2]
    within, between = (faces - means).reshape(-1, width), (means - faces.mean(0)).reshape(-1, width)
    scatter = within.T @ within
    # Columns that are always background would make it singular.
    ridge = 1e-3 * (np.trace(scatter) or 1) / width * np.eye(width)
    return eigh(between.T @ between, scatter + ridge)[1][:, ::-1]
