"""Grouping pairs by the cameras that took them, and measuring each group's alignment."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from dataset_curation.alignment import Frames, estimate_transform, mean_displacement
from dataset_curation.checks import CheckedPair
from dataset_curation.errors import UserError
from dataset_curation.fanout import Mapper
from dataset_curation.preparation import load_pair
from dataset_curation.shards.manifest import Rig
from dataset_curation.splits import evenly_spaced

_MEASURED_PAIRS = 24
_OWN_RIG = 8
# Fewer pairs than this can agree on a wrong transform by chance.
_TRUSTED = 8
_KEPT_SIDE = 512
# A rig is flagged when pixels lie this share of the longer side from their partners, within these
# limits in pixels. Parallax alone leaves published datasets at up to 0.8%.
_TOLERANCE, _LIMITS = 0.012, (1.5, 8.0)


def measure_rigs(
    pairs: Sequence[CheckedPair], align: bool | None, mapper: Mapper
) -> tuple[list[Rig], list[str]]:
    """Each rig's misalignment, and warnings. Pairs are set to be corrected as `align` asks."""
    groups = _group(pairs)
    samples = [
        (name, len(group), [group[n] for n in evenly_spaced(len(group), _MEASURED_PAIRS)])
        for name, group in groups.items()
    ]
    rigs, warnings = [], []
    for rig, group in zip(mapper(_measure, samples), groups.values(), strict=True):
        if align and rig.matrix is None:
            raise UserError(
                f"cannot align {rig.name}: its {rig.pairs} pairs share too few edges, or are "
                "turned against each other. Give more pairs, or leave out --align"
            )
        correct = rig.misaligned and rig.pairs >= _TRUSTED if align is None else align
        if correct:
            for pair in group:
                pair.align(np.array(rig.matrix))
        elif rig.misaligned:
            warnings.append(
                f"{rig.name}: RGB and thermal are misaligned by {rig.error} px. "
                "Curate into a new folder with --align"
            )
        rigs.append(rig.model_copy(update={"aligned": correct}))
    return rigs, warnings


def _group(pairs: Sequence[CheckedPair]) -> dict[str, list[CheckedPair]]:
    """By the two images' sizes. Rare sizes that agree on both sides are crops from one rig."""
    by_size = defaultdict(list)
    for pair in pairs:
        by_size[pair.rgb_shape, pair.shape].append(pair)
    groups: dict[str, list[CheckedPair]] = defaultdict(list)
    for (rgb, thermal), group in by_size.items():
        name = f"{rgb[1]}x{rgb[0]} RGB with {thermal[1]}x{thermal[0]} thermal"
        squeeze = rgb[1] * thermal[0] / (rgb[0] * thermal[1])
        rare = len(group) < _OWN_RIG and len(by_size) > 1 and abs(squeeze - 1) < 0.01
        groups["pairs of mixed sizes" if rare else name] += group
    return groups


def _measure(sample: tuple[str, int, list[CheckedPair]]) -> Rig:
    name, count, pairs = sample
    frames = []
    for pair in pairs:
        loaded = load_pair(pair.files, pair.preparation, _KEPT_SIDE)
        gray = cv2.cvtColor(np.ascontiguousarray(loaded.rgb), cv2.COLOR_RGB2GRAY)
        thermal = loaded.thermal.intensity(None)
        frames.append(Frames(_shrunk(gray / np.float32(255)), _shrunk(thermal), pair.shape))
    (rgb_rows, rgb_columns), shape = pairs[0].rgb_shape, pairs[0].shape
    matrix = estimate_transform(frames, rgb_columns * shape[0] / (rgb_rows * shape[1]))
    if matrix is None:
        return Rig(name=name, pairs=count, matrix=None, error=None, misaligned=False)
    error = mean_displacement(matrix, shape)
    return Rig(
        name=name,
        pairs=count,
        matrix=matrix.round(4).tolist(),
        error=round(error, 1),
        misaligned=bool(error > np.clip(_TOLERANCE * max(shape), *_LIMITS)),
    )


def _shrunk(image: np.ndarray) -> np.ndarray:
    factor = min(_KEPT_SIDE / min(image.shape), 1)
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
