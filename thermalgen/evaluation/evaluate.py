"""Scoring a subject on a curated folder, beside the baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.pairs import Pairs, open_split
from dataset_curation.splits import Split
from thermalgen.evaluation.backbones import BACKBONE_OF, Backbones, load_backbones
from thermalgen.evaluation.distribution import MIN_IMAGES, frechet_distance, kernel_distance
from thermalgen.evaluation.methods import baseline_methods
from thermalgen.evaluation.metrics import check_size, intervals, summarize
from thermalgen.evaluation.predictions import Predictions
from thermalgen.evaluation.scoring import TRUTH, Scored, Views, score
from thermalgen.evaluation.sheets import Row
from thermalgen.evaluation.subjects import Method, Subject
from thermalgen.ranks import Ranks

_MAPPED = 200
_DISTANCES = {"f": frechet_distance, "k": kernel_distance}


@dataclass(frozen=True)
class Protocol:
    """By default: the subject's own size, and every style that it shares with the data."""

    split: Split = "test"
    styles: Sequence[str] = ()
    size: int | None = None
    seed: int = 0
    batch_size: int = 16
    metrics: Sequence[str] = ()
    weights: Mapping[str, Path] = field(default_factory=dict)
    baselines: bool = True


@dataclass
class Results:
    """`table` has a row for each style and method. By style, `extremes` has the first method's
    best, median and worst samples, and `features` has DINOv2's of several sets of images."""

    table: list[dict[str, Any]] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    extremes: dict[str, list[Row]] = field(default_factory=dict)
    features: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)


def evaluate(
    data: Path,
    subject: Subject | None,
    protocol: Protocol,
    ranks: Ranks,
    predictions: Predictions | None = None,
) -> Results:
    """Every rank calls this. With `predictions`, all methods get the pairs that have one."""
    subject = subject or Subject(lambda _: {})
    size = protocol.size or subject.size
    check_size(size, subject.stride)
    results = Results()
    work = []
    for pairs in _choose(data, subject, protocol, results.notes):
        given = {}
        if predictions is not None:
            matched = predictions.match(pairs)
            pairs, given = matched.pairs, {"predictions": Method(matched.predictor())}
            results.unmatched += matched.problems
        if len(pairs):
            work.append((pairs, subject.methods(pairs) | given))
    if not work:
        raise UserError(f"no prediction can be scored: {results.unmatched[0]}")
    results.unmatched += predictions.extras() if predictions else []
    backbones = load_backbones(protocol.metrics, protocol.weights, size, ranks.device)
    results.notes += [f"{name} is not computed: {why}" for name, why in backbones.absent.items()]

    for pairs, methods in work:
        # With no curated `val`, the validation pairs are among those stored as `train`.
        train = (open_split if protocol.split == "val" else Pairs)(data, pairs.style, "train")
        if protocol.baselines:
            plain = baseline_methods(train, size, protocol.seed)
            methods |= {name: Method(predict) for name, predict in plain.items()}
        predictors = {name: method.predict for name, method in methods.items()}
        options: dict[str, Any] = {"backbones": backbones, "batch_size": protocol.batch_size}
        scored = score(pairs, predictors, size, ranks, **options)
        shared = {
            "split": protocol.split,
            "size": size,
            "seed": protocol.seed,
            "data": pairs.fingerprint()[:12],
            "backbones": " ".join(f"{name}:{digest}" for name, digest in backbones.hashes.items()),
        }
        for name, method in methods.items():
            row = {"style": pairs.style, "method": name, "n": scored.count}
            results.table.append(
                row | _scores(scored, name, pairs, backbones) | shared | {**method.protocol}
            )
        if backbones.extractors and scored.count < MIN_IMAGES:
            results.notes.append(
                f"{pairs.style} has {scored.count} images; FID and its like need {MIN_IMAGES}"
            )
        first = next(iter(methods))
        results.rows += scored.rows
        results.extremes[pairs.style] = _extremes(pairs, first, methods[first], scored, size)
        if "dinov2" in backbones.extractors:
            sets = (
                {"training": score(train.spread(_MAPPED), {}, size, ranks, **options)}
                if len(train)
                else {}
            )
            found = {
                name: each.features["dinov2", TRUTH]
                for name, each in (sets | {protocol.split: scored}).items()
            }
            found[first] = scored.features["dinov2", first]
            samples = {name: each.sample() for name, each in found.items()}
            results.features[pairs.style] = {
                n: s[:: -(-len(s) // _MAPPED)] for n, s in samples.items()
            }
    return results


def _choose(data: Path, subject: Subject, protocol: Protocol, notes: list[str]) -> list[Pairs]:
    chosen, left_out = [], []
    for style in dict.fromkeys(protocol.styles or Manifest.of(data).of_kind("pairs")):
        pairs = open_split(data, style, protocol.split)
        if not len(pairs):
            left_out.append(f"style '{style}' has no {protocol.split} split in {data}")
        elif subject.styles is not None and style not in subject.styles:
            left_out.append(f"unknown style '{style}'; the model has: {', '.join(subject.styles)}")
        else:
            chosen.append(pairs)
    if not chosen or (left_out and protocol.styles):
        raise UserError(f"cannot evaluate: {left_out[0]}")
    notes += [f"not scored: {reason}" for reason in left_out]
    return chosen


def _scores(scored: Scored, method: str, pairs: Pairs, backbones: Backbones) -> dict[str, float]:
    found = summarize(scored.values[method])
    if np.isnan(found["psnr"]):
        raise UserError(
            f"'{method}' gave NaN on {pairs.style}: the weights are bad, or the guidance huge"
        )
    # Tiles of a map share most of their pixels, so resampling them would promise too much.
    for metric, (low, high) in (
        {} if pairs.has_tiles else intervals(scored.values[method])
    ).items():
        found |= {f"{metric}_low": low, f"{metric}_high": high}
    for metric in backbones.metrics if scored.count >= MIN_IMAGES else ():
        if (backbone := BACKBONE_OF[metric]) in backbones.extractors:
            sides = scored.features[backbone, method], scored.features[backbone, TRUTH]
            found[metric] = _DISTANCES[metric[0]](*sides)
    return {name: float(f"{value:.6g}") for name, value in found.items()}


def _extremes(pairs: Pairs, name: str, method: Method, scored: Scored, size: int) -> list[Row]:
    ssim = scored.values[name]["ssim"]
    order = np.argsort(-ssim, kind="stable").tolist()
    picks = {"best": order[0], "median": order[len(order) // 2], "worst": order[-1]}
    views = Views.of(pairs, list(picks.values()), size)
    columns = {"RGB": views.rgb, TRUTH: views.thermal, name: method.predict(views).detach().cpu()}
    return [
        (
            f"{rank}, SSIM {ssim[index]:.2f}: {pairs.names[index]}",
            {c: each[n] for c, each in columns.items()},
        )
        for n, (rank, index) in enumerate(picks.items())
    ]
