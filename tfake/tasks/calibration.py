"""Validating a landmarker with its real search, and setting its threshold from what that finds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dataset_curation.images.thermal import ThermalImage
from dataset_curation.shards.faces import Faces
from tfake.data.distractors import draw_distractor
from tfake.evaluation.errors import face_at, nme_by_box
from tfake.evaluation.placing import Trial, close_up, placed
from tfake.evaluation.results import picture_rows
from tfake.landmarker import Landmarker
from tfake.models.landmarks import LandmarkNetwork
from thermalgen.evaluation.sheets import draw_sheet
from thermalgen.ranks import Ranks
from thermalgen.training.task import Validation

_SHOWN = 6
# The variance of a point that could be anywhere in its window.
_BLIND = 1 / 12


@dataclass(frozen=True)
class _Outcome:
    """`surprise` is the median of the squared errors over the variances."""

    doubt: float
    error: float
    surprise: float | None
    picture: np.ndarray | None


def calibrate(
    network: LandmarkNetwork,
    faces: Sequence[Faces],
    textures: Sequence[Faces],
    count: int,
    ranks: Ranks,
) -> Validation:
    """Search `count` trials of each set, and put the threshold and variance scale in `network`."""
    network.description = network.description.model_copy(update={"variance_scale": 1.0})
    landmarker = Landmarker(network)

    def run(source: Faces | None) -> list[_Outcome]:
        own = [
            (n, _search(landmarker, _trial(source, n, count), n < _SHOWN))
            for n in ranks.share(range(count))
        ]
        return [each for _, each in sorted(p for part in ranks.gather(own) for p in part)]

    positives = {each.style: run(each) for each in faces}
    negatives = {each.style: run(each) for each in textures} | {"simulated objects": run(None)}
    found = [each for outcomes in positives.values() for each in outcomes if each.surprise]
    if found:
        # Halfway, in logarithms, between most faces and the most convincing other things.
        # Real scenes hold more convincing things than textures do, so it leans towards the faces.
        faces_end = np.quantile([each.doubt for each in found], 0.75)
        others_begin = np.quantile([each.doubt for o in negatives.values() for each in o], 0.05)
        settings = {
            "threshold": math.sqrt(faces_end * others_begin),
            # A squared distance over its variance has a median of 2 ln 2.
            "variance_scale": float(
                np.median([each.surprise or 0 for each in found]) / math.log(4)
            ),
        }
        network.description = network.description.model_copy(update=settings)
    else:
        ranks.say("Warning: validation found no face, so the threshold is not calibrated")

    limit, scores, pictures = network.description.threshold, {}, {}
    for style, outcomes in (positives | negatives).items():
        sure = np.array([each.doubt <= limit for each in outcomes])
        if style in negatives:
            scores[style] = {"rejected": float(1 - sure.mean())}
            continue
        errors = [each.error for each in outcomes]
        hits = sure & [each.surprise is not None for each in outcomes]
        scores[style] = {"nme": float(np.mean(errors)), "found": float(hits.mean())}
        pictures[style] = [each.picture for each in outcomes if each.picture is not None]
    return Validation(scores, draw_sheet(picture_rows(pictures)))


def _trial(source: Faces | None, number: int, count: int) -> Trial:
    """Every other image is taken as it is, if the set has enough, and the rest are placed."""
    random = np.random.default_rng(number)
    if source is None:
        return Trial(ThermalImage(draw_distractor(256, random), "counts"), {})
    face = source[number * len(source) // count if len(source) > count else number % len(source)]
    plain = number % 2 and number < 2 * len(source)
    return Trial(face.image, face.points) if plain else placed(face, random)


def _search(landmarker: Landmarker, trial: Trial, draw: bool) -> _Outcome:
    faces = landmarker(trial.frame, threshold=math.inf)
    truth = trial.points.get(landmarker.description.shape.points)
    if truth is None:
        return _Outcome(min([_BLIND, *(face.doubt for face in faces)]), math.nan, None, None)
    face = face_at(faces, truth)
    picture = close_up(trial.frame, truth, face) if draw else None
    if face is None:
        return _Outcome(_BLIND, 1.0, None, picture)
    surprise = np.median(np.square(face.points - truth).sum(1) / np.square(face.uncertainty))
    return _Outcome(face.doubt, min(nme_by_box(face.points, truth), 1), float(surprise), picture)
