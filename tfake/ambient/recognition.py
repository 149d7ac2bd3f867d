"""Who a face is: three nearest neighbours, and a limit beyond which it is nobody in the gallery."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import roc_curve
from sklearn.utils.validation import check_is_fitted

from dataset_curation.errors import UserError
from tfake.ambient.arrays import as_faces
from tfake.ambient.features import Features

_FOLDS = 5


@dataclass(frozen=True)
class Matches:
    """`ranking` is (N, subjects): each probe's candidates in order. `strangeness` is the distance
    to the first over the median distance to the others."""

    ranking: np.ndarray
    strangeness: np.ndarray

    def scores(self, subjects: Any, limit: float | None) -> dict[str, Any]:
        """`rank1` and `cmc` are over the probes whose subjects are in the gallery."""
        hits = self.ranking == np.asarray(subjects)[:, None]
        known = hits.any(axis=1)
        cmc = hits[known].cumsum(axis=1).mean(axis=0).tolist() if known.any() else []

        def share(passed: Callable[..., np.ndarray], among: np.ndarray) -> float | None:
            if limit is None or not among.any():
                return None
            return float(passed(self.strangeness[among], limit).mean())

        equal_error = None
        if known.any() and not known.all():
            wrong, right, _ = roc_curve(known, -self.strangeness, drop_intermediate=False)
            equal_error = float(np.maximum(wrong, 1 - right).min())
        return {
            "rank1": cmc[0] if cmc else None,
            "cmc": cmc,
            "known": int(known.sum()),
            "unknown": int((~known).sum()),
            "limit": limit,
            "known_accepted": share(np.less_equal, known),
            "unknown_rejected": share(np.greater, ~known),
            "equal_error_rate": equal_error,
        }


class Recognizer(ClassifierMixin, BaseEstimator):
    """The most common subject among the nearest `neighbours` wins, and a tie goes to the nearest.

    `limit_` is the strangeness that `accept` of the gallery's own faces stay within, each scored
    by a fit that did not see it. It is None if the gallery is too small to tell, or `accept` is.
    """

    def __init__(
        self, features: Features | None = None, neighbours: int = 3, accept: float | None = 0.95
    ) -> None:
        self.features, self.neighbours, self.accept = features, neighbours, accept

    def fit(self, X: Any, y: Any) -> Self:
        faces, subjects = as_faces(X), np.asarray(y)
        if len(subjects) != len(faces) or len(set(subjects)) < 2:
            raise UserError("a gallery needs a subject for each face, and at least two subjects")
        self.classes_, self.numbers_ = np.unique(subjects, return_inverse=True)
        self.features_ = clone(self.features or Features()).fit(faces, subjects)
        self.gallery_ = self.features_.transform(faces)
        self.limit_ = self._limit(faces, subjects) if self.accept else None
        return self

    def match(self, X: Any) -> Matches:
        check_is_fitted(self)
        ranking, strangeness = [], []
        for vector in self.features_.transform(X):
            (distances,) = cdist(vector[None], self.gallery_)
            nearest = np.full(len(self.classes_), np.inf)
            np.minimum.at(nearest, self.numbers_, distances)
            # Among equal counts, Counter puts first what it met first.
            voters = self.numbers_[np.argsort(distances, kind="stable")[: self.neighbours]]
            ((winner, _),) = Counter(voters.tolist()).most_common(1)
            others = [each for each in np.argsort(nearest, kind="stable") if each != winner]
            ranking.append(self.classes_[[winner, *others]])
            strangeness.append(nearest[winner] / max(np.median(nearest[others]), 1e-30))
        return Matches(np.array(ranking), np.array(strangeness))

    def predict(self, X: Any) -> np.ndarray:
        return self.match(X).ranking[:, 0]

    def _limit(self, faces: np.ndarray, subjects: np.ndarray) -> float | None:
        seen: Counter[Any] = Counter()
        turns, counts = np.empty(len(faces), int), Counter(subjects.tolist())
        for row, subject in enumerate(subjects.tolist()):
            turns[row] = (
                (self.numbers_[row] + seen[subject]) % _FOLDS if counts[subject] > 1 else -1
            )
            seen[subject] += 1
        found: list[float] = []
        same = clone(self.features_).set_params(kind=self.features_.kind_)
        for held in (turns == fold for fold in range(_FOLDS) if fold in turns):
            try:
                rest = Recognizer(same, self.neighbours, None).fit(faces[~held], subjects[~held])
            except UserError:
                return None
            found += rest.match(faces[held]).strangeness.tolist()
        return float(np.quantile(found, self.accept or 1)) if found else None
