"""What the normalizations share: scikit-learn's interface, and a file without pickles."""

import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import save
from sklearn.base import BaseEstimator, TransformerMixin

from dataset_curation.errors import UserError
from dataset_curation.files import write_atomically
from dataset_curation.schema import Document
from tfake.ambient.arrays import as_ambient

METADATA_KEY = "thermalgen"
# Faces are worked on in groups that stay in the processor's cache.
GROUP = 64


class NormalizerDescription(Document):
    method: str
    parameters: dict[str, Any]
    unit: str | None


class Normalizer(TransformerMixin, BaseEstimator):
    """`fit(faces, subjects, ambient)`, then `transform(faces, ambient)`.

    In a scikit-learn pipeline, turn on metadata routing to pass `ambient`. Of the scorers,
    only the pipeline's own `score` hands it on.
    """

    METHOD: ClassVar[str]
    NEEDS_DEGREES: ClassVar[bool] = True
    # Whether fitting compares each subject's faces with one another.
    NEEDS_SUBJECTS: ClassVar[bool] = False
    # The arrays that fitting leaves, by attribute.
    FITTED: ClassVar[tuple[str, ...]]
    __metadata_request__fit = {"ambient": True}
    __metadata_request__transform = {"ambient": True}

    # What a command fitted it on, such as `celsius`.
    unit_: str | None = None

    def fit_transform(self, X: Any, y: Any = None, ambient: Any = None, **more: Any) -> np.ndarray:
        return self.fit(X, y, ambient).transform(X, ambient, **more)

    def room(self) -> float:
        """The reference ambient that faces are brought to."""
        return float(self._fitted()["reference_"])

    def faces(self, X: Any, ambient: Any = None) -> np.ndarray:
        """The normalized faces as images, which for most methods is what `transform` gives."""
        return self.transform(X, ambient)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file, which `tfake.ambient.load` reads."""
        arrays = {name: np.array(each, order="C") for name, each in self._fitted().items()}
        parameters = json.loads(
            json.dumps(self.get_params(), default=lambda number: number.tolist())
        )
        described = NormalizerDescription(
            method=self.METHOD, parameters=parameters, unit=self.unit_
        )
        write_atomically(Path(path), save(arrays, {METADATA_KEY: described.model_dump_json()}))

    def _fitted(self) -> dict[str, np.ndarray]:
        self._check_fitted()
        return {name: getattr(self, name) for name in self.FITTED}

    def _check_fitted(self) -> None:
        if not all(hasattr(self, name) for name in self.FITTED):
            raise UserError(f"this {type(self).__name__} is not fitted: call fit first")


def choose_reference(reference: float | None, ambient: Any, count: int) -> np.ndarray:
    """The one that is given, or else the middle one of the rooms that are fitted on."""
    if reference is None:
        return np.array(np.median(as_ambient(ambient, count)))
    return np.array(as_ambient(reference, 1, "reference")[0])
