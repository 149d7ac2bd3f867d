"""How close a thermalizer comes: to Table 5, to real pairs, and to real images as a whole."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dataset_curation.errors import UserError
from dataset_curation.faces.layouts import PAIRED_LAYOUTS
from dataset_curation.images.geometry import resize
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.shards.faces import Faces
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.pairs import Pairs, open_split
from dataset_curation.splits import Split
from tfake.data.thermalizing import scaled_pair
from tfake.losses import region_means
from tfake.models.thermalizer import Thermalizer
from tfake.regions import ROWS, TABLE_5, fill_glasses, reference_celsius, to_celsius, to_scale
from thermalgen.evaluation.backbones import BACKBONE_OF, Backbones
from thermalgen.evaluation.distribution import (
    MIN_IMAGES,
    Features,
    frechet_distance,
    kernel_distance,
)
from thermalgen.evaluation.sheets import Row
from thermalgen.ranks import Ranks

_SIZE = 256
_FOREGROUND = to_scale(np.array(21.0))


def region_errors(model: Thermalizer, faces: Faces, ranks: Ranks) -> np.ndarray:
    """(conditions, rows of Table 5): degrees by which the mean over all of a region's pixels
    lies above the table's. NaN where no face has the region."""
    row_of = np.full(256, len(TABLE_5), np.uint8)
    row_of[: len(ROWS)] = [list(TABLE_5).index(row) for row in ROWS]
    totals = torch.zeros(len(model.conditions) + 1, len(TABLE_5), dtype=torch.float64)
    for index in ranks.share(range(len(faces))):
        face = faces[index]
        assert face.mask is not None and isinstance(face.image, np.ndarray)
        made = torch.from_numpy(model.scaled([face.image], [face.mask])[0]).double()
        labels = torch.from_numpy(row_of[fill_glasses(face.mask)])
        means, counts = region_means(made[None], labels[None], len(TABLE_5))
        totals += torch.cat([means[0] * counts[0], counts[0]])
    totals = torch.stack(ranks.gather(totals)).sum(0)
    reference = reference_celsius(model.conditions)[:, [ROWS.index(row) for row in TABLE_5]]
    return to_celsius((totals[:-1] / totals[-1]).numpy()) - reference


def masked_mse(model: Thermalizer, pairs: Pairs, ranks: Ranks) -> float:
    """Appendix A.5: on the 0 to 1 scale at 256 px, averaged over the conditions. What the true
    image shows below 21 °C is background, and is set to 0 in both."""
    total = 0.0
    for index in ranks.share(range(len(pairs))):
        rgb, thermal, _ = scaled_pair(pairs, index)
        truth = resize(thermal, _SIZE, _SIZE)
        made = np.stack([resize(each, _SIZE, _SIZE) for each in model.scaled([rgb], [None])[0]])
        total += float(np.mean(np.square(made - truth) * (truth > _FOREGROUND)))
    return sum(ranks.gather(total)) / len(pairs)


def _features(
    images: Iterator[np.ndarray], count: int, extract: Callable[[Tensor], Tensor]
) -> Features:
    features = Features(count)
    with torch.inference_mode():
        for index, image in enumerate(images):
            features.add(
                [index], extract(torch.from_numpy(resize(image, _SIZE, _SIZE))[None, None])
            )
    return features


def _thermalized(model: Thermalizer, faces: Faces) -> Iterator[np.ndarray]:
    """Each face in one condition, by turns."""
    for index, face in enumerate(faces):
        assert isinstance(face.image, np.ndarray)
        yield model.scaled([face.image], [face.mask])[0][index % len(model.conditions)]


def _real_images(source: Faces | Pairs) -> Iterator[np.ndarray]:
    for index in range(len(source)):
        if isinstance(source, Pairs):
            yield scaled_pair(source, index)[1]
        elif isinstance(image := source[index].image, ThermalImage):
            yield image.intensity(source.described.window)


def thermal_rows(model: Thermalizer, source: Faces | Pairs) -> list[Row]:
    """For a sheet: the RGB, each condition, and the truth if there is one."""
    rows: list[Row] = []
    for index in range(len(source)):
        rgb: np.ndarray
        if isinstance(source, Pairs):
            (rgb, thermal, _), mask = scaled_pair(source, index), None
            name, images = source.names[index], {"truth": thermal}
        else:
            face = source[index]
            name, rgb, mask, images = face.name, face.image, face.mask, {}  # type: ignore[assignment]
        images = dict(zip(model.conditions, model.scaled([rgb], [mask])[0], strict=True)) | images
        cells = {
            key: torch.from_numpy(resize(each, _SIZE, _SIZE))[None] for key, each in images.items()
        }
        rows.append((name, {"RGB": torch.from_numpy(resize(rgb, _SIZE, _SIZE))} | cells))
    return rows


def score_thermalizer(
    model: Thermalizer,
    data: Path,
    styles: Sequence[str],
    split: Split,
    real: str | None,
    backbones: Backbones,
) -> tuple[list[dict[str, Any]], list[Row]]:
    """Rows of scores, and of pictures. Faces with masks give region means, and against `real`
    images the distribution metrics. Pairs give the MSE."""
    manifest, ranks, table, rows = Manifest.of(data), Ranks(model.device), [], []
    for style in styles or [
        *manifest.of_kind("rgb_faces"),
        *(n for n in manifest.styles if n in PAIRED_LAYOUTS),
    ]:
        scores: dict[str, float] = {}
        source: Faces | Pairs
        if manifest.style(style, ["pairs", "rgb_faces"]).kind == "pairs":
            if len(source := open_split(data, style, split)):
                scores["mse"] = masked_mse(model, source, ranks)
        elif len(source := Faces(data, style, split).where(lambda meta: meta["mask"])):
            for condition, errors in zip(
                model.conditions, region_errors(model, source, ranks), strict=True
            ):
                named = zip(TABLE_5, errors.tolist(), strict=True)
                scores |= {f"{condition} {row}, °C over Table 5": e for row, e in named if e == e}
            scores |= _distances(model, source, _real(data, real), backbones) if real else {}
        table += [
            {"style": style, "n": len(source), "score": k, "value": v} for k, v in scores.items()
        ]
        rows += thermal_rows(model, source.spread(6))
    if not table:
        raise UserError(f"{data} has no faces with masks, and no face pairs, in {split}")
    return table, rows


def _real(data: Path, style: str) -> list[Faces | Pairs]:
    """Every split, as the paper compares with all of SEJONG."""
    described = Manifest.of(data).style(style, ["pairs", "thermal_faces"])
    return [
        (Pairs if described.kind == "pairs" else Faces)(data, style, s) for s in described.splits
    ]


def _distances(
    model: Thermalizer, faces: Faces, real: Sequence[Faces | Pairs], backbones: Backbones
) -> dict[str, float]:
    scores, count = {}, sum(map(len, real))
    if min(count, len(faces)) < MIN_IMAGES:
        raise UserError(f"a distribution metric needs {MIN_IMAGES} faces and as many real images")
    for backbone, extract in backbones.extractors.items():
        ours = _features(_thermalized(model, faces), len(faces), extract)
        theirs = _features(chain.from_iterable(map(_real_images, real)), count, extract)
        for metric in (name for name in backbones.metrics if BACKBONE_OF[name] == backbone):
            scores[metric] = (frechet_distance if metric.startswith("f") else kernel_distance)(
                ours, theirs
            )
    return scores
