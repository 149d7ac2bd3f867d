"""Label adaptation: a five-layer perceptron from one convention of points to others (Eq. 11)."""

from dataclasses import replace
from itertools import pairwise
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from dataset_curation.errors import UserError
from tfake.conventions import bounds
from tfake.face import Face
from tfake.models.stored import Described, StoredModel

_WINDOW = 224


class AdapterDescription(Described):
    """`trained_on` holds digests of the images, which an evaluation leaves out."""

    INHERITED: ClassVar[tuple[str, ...]] = ("terms", "trained_on")

    kind: Literal["adapter"] = "adapter"
    source: PositiveInt
    targets: Annotated[list[PositiveInt], Field(min_length=1)]
    width: PositiveInt
    trained_on: list[str]


class Adapter(StoredModel):
    DESCRIBED_BY = AdapterDescription
    description: AdapterDescription

    def __init__(self, description: AdapterDescription) -> None:
        super().__init__(description)
        sizes = [2 * description.source + 1, *[description.width] * 4, 2 * sum(description.targets)]
        linears = [nn.Linear(*pair) for pair in pairwise(sizes)]
        self.layers = nn.Sequential(
            *[each for layer in linears for each in (layer, nn.GELU())][:-1]
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """From `adapter_inputs` to (B, all targets' points, 2), in the source's own frame."""
        return self.layers(inputs).float().unflatten(1, (-1, 2))

    @torch.inference_mode()
    def adapt(self, points: np.ndarray, target: int | None = None) -> np.ndarray:
        """(source, 2) pixels as (target, 2) pixels. With one target, it need not be named."""
        described = self.description
        if points.shape != (described.source, 2):
            raise UserError(f"this adapter takes {described.source} points, not {len(points)}")
        target = self.target(target)
        start = sum(described.targets[: described.targets.index(target)])
        inputs, centre, extent = adapter_inputs(points)
        (made,) = self(torch.from_numpy(inputs)[None].to(self.device)).cpu().numpy()
        return made[start : start + target] * extent + centre

    def adapt_face(self, face: Face, target: int | None = None) -> Face:
        """Each new point takes the uncertainty of the nearest old one."""
        points = self.adapt(face.points, target)
        nearest = np.linalg.norm(points[:, None] - face.points, axis=2).argmin(1)
        return replace(face, points=points, uncertainty=face.uncertainty[nearest])

    def target(self, wanted: int | None) -> int:
        targets = self.description.targets
        if wanted not in targets and (wanted or len(targets) > 1):
            raise UserError(f"this adapter gives {' or '.join(map(str, targets))} points: name one")
        return wanted or targets[0]


def adapter_inputs(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The network's input, and the centre and extent that its output is measured by.

    The last number is the resize factor, as a logarithm: how coarse the pixels were.
    """
    centre, extent = bounds(points)
    size = max(float(extent), 1.0)
    inputs = np.append(4 * (points - centre) / size, np.log(_WINDOW / size))
    return inputs.astype(np.float32), centre, size
