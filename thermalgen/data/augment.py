"""Random views of a pair: one crop, shared by both images."""

import math
import zlib
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat

from dataset_curation.images.geometry import WHOLE, Box, resize
from dataset_curation.schema import Schema
from dataset_curation.shards.pairs import Pairs

Share = Annotated[float, Field(gt=0, le=1)]


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("a range is [low, high]")
    return ends


ASCENDING = AfterValidator(_ascending)
Range = Annotated[tuple[PositiveFloat, PositiveFloat], ASCENDING]


class Augmentation(Schema):
    """Ranges of the crop's share of the image and of its width over height. The paper's."""

    area: Annotated[tuple[Share, Share], ASCENDING] = (0.5, 1.0)
    aspect: Range = (3 / 4, 4 / 3)
    flip: bool = False


def random_box(height: int, width: int, limits: Augmentation, random: np.random.Generator) -> Box:
    """A random resized crop. Where none fits, as in a panorama, the largest one is placed."""
    for _ in range(10):
        area = height * width * random.uniform(*limits.area)
        aspect = math.exp(random.uniform(*np.log(limits.aspect)))
        across, down = math.sqrt(area * aspect) / width, math.sqrt(area / aspect) / height
        if across <= 1 and down <= 1:
            break
    else:
        aspect = min(max(width / height, limits.aspect[0]), limits.aspect[1])
        across, down = min(aspect * height / width, 1), min(width / aspect / height, 1)
    left, top = random.uniform(0, 1 - across), random.uniform(0, 1 - down)
    return left, top, min(left + across, 1), min(top + down, 1)


def whole_view(pairs: Pairs, index: int, size: int) -> dict[str, np.ndarray]:
    """The pair squashed to a square, as the paper evaluates."""
    return _view(pairs[index], size, WHOLE, flip=False)


def random_view(
    pairs: Pairs, index: int, view: int, size: int, limits: Augmentation
) -> dict[str, np.ndarray]:
    """View number `view` of a pair. No seed enters, so that runs can share encoded views."""
    random = np.random.default_rng([zlib.crc32(pairs.style.encode()), index, view])
    pair = pairs[index]
    box = random_box(pair[0].shape[0], pair[0].shape[1], limits, random)
    return _view(pair, size, box, flip=limits.flip and random.random() < 0.5)


def _view(
    pair: tuple[np.ndarray, np.ndarray], size: int, box: Box, flip: bool
) -> dict[str, np.ndarray]:
    """`rgb` is (size, size, 3) uint8 and `thermal` is (size, size) float32 in [0, 1]."""
    images = (resize(image, size, size, box) for image in pair)
    rgb, thermal = (np.flip(image, 1).copy() if flip else image for image in images)
    return {"rgb": rgb, "thermal": thermal}
