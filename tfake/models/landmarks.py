"""Landmark networks. Points are fractions of the window from edge to edge, as (x, y)."""

import math
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from dataset_curation.schema import Schema
from tfake.models.backbones import from_timm
from tfake.models.stored import Described, StoredModel, standardized

MIN_VARIANCE = 1e-6
# Pixels to a cell of the spatial head's maps.
CELL = 8


class LandmarkShape(Schema):
    """`pooled` is the paper's head: one linear layer on the pooled features.

    `spatial` lets every cell of a map vote for every point, which needs far fewer faces to learn,
    and adds a map of face centres, which lets one pass search a whole frame. It is `width`
    channels wide, and uses the backbone down to a stride of `deepest`.
    """

    backbone: str = "mobilenetv2_100.ra_in1k"
    points: Annotated[int, Field(ge=2, le=10_000)] = 70
    head: Literal["pooled", "spatial"] = "pooled"
    width: PositiveInt = 96
    deepest: Annotated[int, Field(ge=CELL)] = 32
    colour: bool = True


class LandmarkerDescription(Described):
    """Windows are `size` pixels wide, and a refined one is `margin` times its face's extent.

    A face's mean variance is below `threshold`. `variance_scale` corrects the variances to the
    errors that validation saw.
    """

    kind: Literal["landmarker"] = "landmarker"
    shape: LandmarkShape
    size: Annotated[int, Field(ge=16, le=2048)] = 224
    margin: PositiveFloat = 2.0
    stretch_windows: bool = True
    threshold: PositiveFloat = 6e-4
    variance_scale: PositiveFloat = 1.0


class LandmarkNetwork(StoredModel):
    DESCRIBED_BY = LandmarkerDescription
    description: LandmarkerDescription

    def __init__(self, description: LandmarkerDescription, pretrained: bool = False) -> None:
        import timm

        super().__init__(description)
        shape = description.shape
        self.backbone: Any
        self.head: PooledHead | SpatialHead
        with from_timm(shape.backbone, pretrained):
            if shape.head == "pooled":
                known = timm.get_pretrained_cfg(shape.backbone)
                sized: Any = (
                    {"img_size": description.size} if known and known.fixed_input_size else {}
                )
                self.backbone = timm.create_model(
                    shape.backbone, pretrained, num_classes=0, **sized
                )
                self.head = PooledHead(self.backbone.head_hidden_size, shape.points)
            else:
                stages = _stages(shape)
                self.backbone = timm.create_model(
                    shape.backbone, pretrained, features_only=True, out_indices=stages
                )
                _drop_unused_blocks(self.backbone)
                self.head = SpatialHead(self.backbone.feature_info.channels(), shape)

    def forward(self, windows: Tensor) -> dict[str, Tensor]:
        """From (B, 1 or 3, S, S) in [0, 1]: `points` (B, L, 2) and `variances` (B, L).

        The spatial head adds its maps `votes` (B, L, cells) and `centres` (B, 4, rows, columns).
        """
        return self.head(self._features(windows))

    def locate(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Points and variances, for windows as they are cut from a frame."""
        made = self(stretched(windows) if self.description.stretch_windows else windows)
        return made["points"], made["variances"]

    def centres(self, frames: Tensor) -> Tensor:
        """The spatial head's map of face centres, for images of any size."""
        assert isinstance(self.head, SpatialHead)
        return self.head.centres(self.head.merged(self._features(frames))).float()

    def _features(self, images: Tensor) -> Any:
        gray = not self.description.shape.colour and images.shape[1] > 1
        return self.backbone(standardized(images.mean(1, keepdim=True) if gray else images))


def stretched(windows: Tensor) -> Tensor:
    """Each window from its own darkest to its brightest, unless it is nearly flat."""
    low, high = windows.amin((1, 2, 3), keepdim=True), windows.amax((1, 2, 3), keepdim=True)
    return (windows - low) / (high - low).clamp(min=0.05)


class PooledHead(nn.Linear):
    def __init__(self, features: int, points: int) -> None:
        super().__init__(features, 3 * points)
        with torch.no_grad():
            self.weight.mul_(0.01)
            self.bias.view(points, 3).copy_(torch.tensor([0.5, 0.5, 0.05]))

    def forward(self, features: Tensor) -> dict[str, Tensor]:  # type: ignore[override]
        with torch.autocast(features.device.type, enabled=False):
            outputs = F.leaky_relu(super().forward(features.float())).unflatten(1, (-1, 3))
        raw = outputs[..., 2]
        # Gradients pass the floor, so that a variance below it can come back.
        variances = raw.detach().clamp(min=MIN_VARIANCE) + (raw - raw.detach())
        return {"points": outputs[..., :2], "variances": variances}


class SpatialHead(nn.Module):
    """`centres` has, for each cell: the logit of a face's centre being near, the way there in
    cells, and the logarithm of the face's extent in cells."""

    def __init__(self, channels: list[int], shape: LandmarkShape) -> None:
        super().__init__()
        width = shape.width
        self.lateral = nn.ModuleList(_layer(each, width, 1) for each in channels)
        self.mix = nn.Sequential(_layer(width, width, 3), _layer(width, width, 3))
        self.centres = nn.Conv2d(width, 4, 1)
        self.voting = nn.Conv2d(width, 4 * shape.points, 1)
        with torch.no_grad():
            assert self.centres.bias is not None and self.voting.bias is not None
            self.centres.bias.copy_(torch.tensor([-3.0, 0, 0, 1.5]))
            self.voting.weight.mul_(0.1)
            self.voting.bias.view(4, -1).copy_(torch.tensor([0, 0, 0, math.log(0.01)])[:, None])

    def merged(self, features: list[Tensor]) -> Tensor:
        maps = [layer(each) for layer, each in zip(self.lateral, features, strict=True)]
        total = maps.pop()
        for finer in reversed(maps):
            total = finer + F.interpolate(total, finer.shape[2:], mode="bilinear")
        return self.mix(total)

    def forward(self, features: list[Tensor]) -> dict[str, Tensor]:
        merged = self.merged(features)
        with torch.autocast(merged.device.type, enabled=False):
            merged = merged.float()
            logits, across, down, log_variance = self.voting(merged).flatten(2).chunk(4, dim=1)
            votes, cells = logits.log_softmax(2), merged.shape[3]
            weights, (xs, ys) = votes.exp(), cell_centres(cells, merged.device).unbind(1)
            xs, ys = xs + across / cells, ys + down / cells
            x, y = ((weights * each).sum(2, keepdim=True) for each in (xs, ys))
            # Cells that disagree are themselves a sign of doubt.
            spread = (weights * ((xs - x).square() + (ys - y).square())).sum(2) / 2
            stated = (weights * log_variance).sum(2).clamp(max=2).exp()
            return {
                "points": torch.cat([x, y], dim=2),
                "variances": stated + spread + MIN_VARIANCE,
                "votes": votes,
                "centres": self.centres(merged),
            }


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """(cells * cells, 2): x and y of a square map's cells, row by row, as fractions."""
    line = (torch.arange(cells, device=device) + 0.5) / cells
    return torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=2).flatten(0, 1)


def _layer(inputs: int, outputs: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _stages(shape: LandmarkShape) -> list[int]:
    import timm

    probe: Any = timm.create_model(shape.backbone, features_only=True)
    strides = probe.feature_info.reduction()
    if CELL not in strides or getattr(probe, "output_fmt", "NCHW") != "NCHW":
        raise ValueError(f"the spatial head needs convolutional maps from a stride of {CELL} on")
    return [n for n, stride in enumerate(strides) if CELL <= stride <= shape.deepest]


def _drop_unused_blocks(backbone: Any) -> None:
    """timm does so itself for most families, but runs all of a MobileNet or an EfficientNet."""
    if stage := backbone.feature_info.get_dicts()[-1].get("stage"):
        backbone.blocks = backbone.blocks[:stage]
