"""The losses of the T-FAKE paper, which know no network. Thermal images are in [0, 1]."""

import torch
from torch import Tensor
from torch.nn import functional as F

PATCH = 8


def region_means(images: Tensor, masks: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Means (B, C, classes) and pixel counts (B, 1, classes) of (B, C, H, W) under (B, H, W).

    Values of `classes` or more in the masks are ignored.
    """
    labels = masks.flatten(1).long().clamp(max=classes)[:, None]
    values = torch.cat([images.flatten(2), torch.ones_like(labels, dtype=images.dtype)], dim=1)
    sums = values.new_zeros(*values.shape[:2], classes + 1)
    sums = sums.scatter_add(2, labels.expand_as(values), values)[..., :classes]
    counts = sums[:, -1:].detach()
    return sums[:, :-1] / counts.clamp(min=1), counts


def region_prior(images: Tensor, masks: Tensor, reference: Tensor, power: float = 1.0) -> Tensor:
    """Eq. 8: squared error of each region's mean from `reference` (C, classes).

    A region weighs its share of the pixels. A `power` below 1 gives small regions more.
    """
    means, counts = region_means(images, masks, reference.shape[1])
    weights = counts**power * (counts > 0)
    weights = weights / weights.sum(2, keepdim=True).clamp(min=1)
    return (weights * (means - reference).square()).sum(2).mean()


def patch_wasserstein(
    generated: Tensor, inside: Tensor, real: Tensor, chances: Tensor, epsilon: float = 1e-6
) -> Tensor:
    """Eq. 7 as in appendix A.2: the entropic squared Wasserstein distance between 8 x 8 patches,
    summed over scales that halve.

    `generated` is (B, C, H, W), and its channels are compared apart and averaged. Its patches
    touch `inside` (B, 1, H, W), and those of `real` (B, C, H, W) are not all black. `chances`
    (B, scales, 2, N), uniform in [0, 1), choose N patches of each image at each scale.

    Between two small samples the distance is least for patches that are blurrier than the real
    ones. With a third row of `chances`, half the distance between two samples of the generated
    patches is subtracted, which takes that pull away.
    """
    from geomloss import SamplesLoss

    ours, theirs, others = [], [], []
    for scale in range(chances.shape[1]):
        if scale:
            generated, inside, real = (F.avg_pool2d(each, 2) for each in (generated, inside, real))
        ours.append(_patches(generated, inside, chances[:, scale, 0]))
        theirs.append(_patches(real, real[:, :1], chances[:, scale, 1]))
        others += [_patches(generated, inside, row) for row in chances[:, scale, 2:].unbind(1)]
    # Given the diameter, geomloss need not wait for the device. Its cost is half of Eq. 4's.
    sinkhorn = SamplesLoss(blur=epsilon**0.5, diameter=PATCH, debias=False, backend="tensorized")
    distance = 2 * sinkhorn(torch.cat(ours), torch.cat(theirs)).sum()
    if others:
        # By symmetry, the gradient through both samples is twice that through the first.
        own = sinkhorn(torch.cat(ours), torch.cat(others).detach()).sum()
        distance = distance - 2 * own + own.detach()
    return distance / generated.shape[1]


def _patches(images: Tensor, inside: Tensor, chances: Tensor) -> Tensor:
    """(C, B * N, 64), drawn evenly from the places whose patch touches `inside`."""
    touching = F.max_pool2d(F.max_pool2d(inside, (1, PATCH), 1), (PATCH, 1), 1) > 0
    totals = touching.flatten(1).cumsum(1)
    places = torch.searchsorted(totals, (chances * totals[:, -1:]).long() + 1)
    places = places.clamp(max=totals.shape[1] - 1)  # An image with nothing inside.
    width, steps = images.shape[3], torch.arange(PATCH, device=images.device)
    corners = places // touching.shape[3] * width + places % touching.shape[3]
    pixels = (corners[..., None] + (steps[:, None] * width + steps).flatten()).flatten(1)
    values = images.flatten(2).gather(2, pixels[:, None].expand(-1, images.shape[1], -1))
    return values.transpose(0, 1).reshape(images.shape[1], -1, PATCH * PATCH)


def gaussian_nll(points: Tensor, variances: Tensor, truth: Tensor) -> Tensor:
    """Eq. 10 for each of (..., 2) points, whose `variances` (...) hold along either axis."""
    return variances.log() + (points - truth).square().sum(-1) / (2 * variances)


def voting_loss(votes: Tensor, cells: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy of each point's log weights (B, L, N) with a small blob around the truth.

    `cells` (N, 2) and `truth` (B, L, 2) are in cells.
    """
    across, down = (cells[:, axis] - truth[..., axis, None] for axis in range(2))
    wanted = (-1.5 * (across.square() + down.square())).clamp(min=-30).softmax(2)
    return -(wanted * votes).sum(2)


def centre_loss(maps: Tensor, cells: Tensor, faces: Tensor) -> Tensor:
    """For a map of face centres (B, 4, N), given each window's faces (B, F, 3) in cells."""
    ways, extents = faces[..., :2, None] - cells.T, faces[..., 2:]
    nearness = (-ways.square().sum(2) / (2 * (extents / 8).clamp(min=0.7).square())).clamp(min=-30)
    target = nearness.exp()
    presence = F.binary_cross_entropy_with_logits(maps[:, 0], target.amax(1), reduction="none")
    # Weighted by the error, so that the few hard cells count for more than the many empty ones.
    presence = presence * (maps[:, 0].sigmoid() - target.amax(1)).square()
    errors = (maps[:, None, 1:3] - ways).abs().sum(2) / extents
    errors = errors + (maps[:, None, 3] - extents.log()).abs()
    weights = target / target.sum(2, keepdim=True).clamp(min=1)
    return (presence.sum(1) + 2 * (weights * errors).sum((1, 2))).mean()
