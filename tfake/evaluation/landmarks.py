"""A landmarker's errors and failures on curated faces, by the paper's subsets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.faces.charlotte import FRONT, SIDE
from dataset_curation.progress import progress_bar
from dataset_curation.shards.faces import KINDS, Faces
from dataset_curation.shards.manifest import Manifest
from dataset_curation.splits import Split
from tfake.evaluation.errors import can_compare, face_at, nme_by_box, nme_by_eyes
from tfake.evaluation.placing import Trial, close_up, trials
from tfake.evaluation.predictions import Predictions
from tfake.face import Face
from tfake.landmarker import Landmarker, Strategy
from tfake.models.adapter import Adapter

# CHARLOTTE's median image width, which divides High from Low.
_MEDIAN_WIDTH = 200
_SHOWN = 8
_NO_FACE = ("no face",)


@dataclass(frozen=True)
class Protocol:
    styles: Sequence[str] = ()
    split: Split = "test"
    strategy: Strategy = "search"
    threshold: float | None = None
    placements: int = 0
    seed: int = 0


@dataclass(frozen=True)
class Record:
    """One trial. Where no face was `accepted`, the errors are those of the best guess."""

    style: str
    name: str
    subsets: tuple[str, ...]
    accepted: bool
    on_face: bool = False
    doubt: float = math.inf
    nme_box: float = math.nan
    nme_eyes: float = math.nan


@dataclass
class Scored:
    """`left_out` counts the images that the adapter was trained on."""

    records: list[Record] = field(default_factory=list)
    pictures: dict[str, list[np.ndarray]] = field(default_factory=dict)
    left_out: int = 0

    @property
    def incomparable(self) -> int:
        """How many faces were found whose true points are of an unrelated convention."""
        return sum(
            r.accepted and r.subsets != _NO_FACE and math.isnan(r.nme_box) for r in self.records
        )

    def groups(self) -> dict[tuple[str, str], list[Record]]:
        groups: dict[tuple[str, str], list[Record]] = {}
        for record in self.records:
            for subset in record.subsets:
                groups.setdefault((record.style, subset), []).append(record)
        return dict(
            sorted(groups.items(), key=lambda item: (item[0][0], item[0][1] != "full", item[0][1]))
        )

    def table(self) -> list[dict[str, Any]]:
        """As in the paper, a frame with no face counts as a failure and not in the errors, while a
        face in the wrong place counts in the errors. `found` counts only those in the right one."""
        rows = []
        for (style, subset), records in self.groups().items():
            accepted = [record for record in records if record.accepted]
            share = len(accepted) / len(records)
            scores: dict[str, float | None] = {"rejected": 1 - share}
            if subset not in _NO_FACE:
                by_eyes = [r.nme_eyes for r in accepted if math.isfinite(r.nme_eyes)]
                scores = {
                    "nme_box": _mean([record.nme_box for record in accepted]),
                    "nme_eyes": _mean(by_eyes),
                    "failure_rate": 1 - share,
                    "found": sum(record.on_face for record in accepted) / len(records),
                }
            rows.append({"style": style, "subset": subset, "n": len(records), **scores})
        return rows


def rejection_curve(records: Sequence[Record]) -> list[tuple[float, float, float]]:
    """For each threshold that changes the outcome: it, the failure rate, and the NME by box."""
    guesses = sorted((r.doubt, r.nme_box) for r in records if math.isfinite(r.nme_box))
    sums = np.cumsum([error for _, error in guesses]).tolist()
    kept = {doubt: number for number, (doubt, _) in enumerate(guesses, 1)}
    return [(doubt, 1 - n / len(records), sums[n - 1] / n) for doubt, n in kept.items()]


def score_landmarks(
    data: Path, method: Landmarker | Predictions, adapter: Adapter | None, protocol: Protocol
) -> Scored:
    if isinstance(method, Predictions) and protocol.placements:
        raise UserError("--placements needs a --model, since it makes new images")
    scored, seen = Scored(), set(adapter.description.trained_on if adapter else ())
    for faces in _sets(data, method, protocol):
        fresh = faces.where(lambda meta: meta["digest"][0] not in seen)
        scored.left_out += len(faces) - len(fresh)
        shown = range(0, len(fresh), max(len(fresh) // _SHOWN, 1))[:_SHOWN]
        with progress_bar(faces.style, len(fresh)) as bar:
            for index, stored in enumerate(fresh):
                for number, trial in enumerate(trials(stored, protocol.placements, protocol.seed)):
                    record, face, truth = _try(
                        faces.style, stored.meta, trial, method, adapter, protocol
                    )
                    scored.records.append(record)
                    if truth is not None and index in shown and not number:
                        picture = close_up(trial.frame, truth, face if record.accepted else None)
                        scored.pictures.setdefault(faces.style, []).append(picture)
                bar.update()
    if not scored.records:
        raise UserError(f"the adapter was trained on every image of the {protocol.split} split")
    return scored


def _sets(data: Path, method: Landmarker | Predictions, protocol: Protocol) -> list[Faces]:
    """The styles that are named, or else all that can be scored."""
    sets, predicted = [], isinstance(method, Predictions)
    for name in dict.fromkeys(protocol.styles or Manifest.of(data).of_kind(*KINDS)):
        faces = Faces(data, name, protocol.split)
        if faces.described.kind != "textures":
            faces = faces.where(lambda meta: meta["points"])
        if len(faces) and (
            not isinstance(method, Predictions) or any(map(method.knows, faces.metas))
        ):
            sets.append(faces)
        elif protocol.styles:
            lack = "the predictions name none of its" if len(faces) else "it has no labelled"
            raise UserError(f"cannot score '{name}': {lack} images in {protocol.split}")
    if not sets:
        named = " that the predictions name" * predicted
        raise UserError(f"{data} has no labelled faces in {protocol.split}{named}")
    if predicted and len(sets) > 1 and not protocol.styles:
        names = " and ".join(faces.style for faces in sets)
        raise UserError(f"the predictions' file names fit {names}: choose with --style")
    return sets


def _try(
    style: str,
    meta: dict[str, Any],
    trial: Trial,
    method: Landmarker | Predictions,
    adapter: Adapter | None,
    protocol: Protocol,
) -> tuple[Record, Face | None, np.ndarray | None]:
    if isinstance(method, Predictions):
        points, guesses = method.points, method.of(meta)
        faces = [face for face in guesses if face.doubt <= (protocol.threshold or math.inf)]
    else:
        points, guesses = method.description.shape.points, []
        faces = method(trial.frame, protocol.strategy, threshold=protocol.threshold)
        if trial.points and not faces:
            guesses = method(trial.frame, protocol.strategy, threshold=math.inf)
    if not trial.points:
        return Record(style, meta["name"], _NO_FACE, bool(faces)), None, None

    targets = adapter.description.targets if adapter else []
    count = next(n for n in (*targets, points, *trial.points) if n in trial.points)
    truth, subsets = trial.points[count], _subsets(meta, count)
    if not (candidates := faces or guesses):
        return Record(style, meta["name"], subsets, False), None, truth
    on_face = face_at(candidates, truth)
    face = on_face or min(candidates, key=lambda face: face.doubt)
    if adapter and count in targets:
        face = adapter.adapt_face(face, count)
    errors = math.nan, math.nan
    if can_compare(len(face.points), count):
        errors = nme_by_box(face.points, truth), nme_by_eyes(face.points, truth)
    return (
        Record(style, meta["name"], subsets, bool(faces), bool(on_face), face.doubt, *errors),
        face,
        truth,
    )


def _subsets(meta: dict[str, Any], points: int) -> tuple[str, ...]:
    subsets = ["full", *(meta[key] for key in ("subset", "condition") if key in meta)]
    if points in (FRONT, SIDE):
        subsets += ["high" if meta["width"] > _MEDIAN_WIDTH else "low"]
        subsets += ["front" if points == FRONT else "side"]
    return tuple(subsets)


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values and np.isfinite(values).all() else None
