import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from dataset_curation.faces.checks import CLASSES
from tfake import losses
from tfake.conventions import as_ibug, mirror_order
from tfake.demo.portraits import draw_portrait
from tfake.regions import fill_glasses, reference_celsius, to_scale


def test_the_region_prior_weighs_regions_by_their_share():
    masks = torch.tensor([[[0, 1, 1, 1, 255]]])
    images = torch.tensor([[[[0.5, 0.1, 0.2, 0.6, 9.0]]]])
    reference = torch.tensor([[0.1, 0.5, 0.9]])
    assert losses.region_prior(images, masks, reference) == pytest.approx(
        0.4**2 / 4 + 0.2**2 * 3 / 4
    )
    assert losses.region_prior(images, masks, reference, 0) == pytest.approx((0.4**2 + 0.2**2) / 2)


def test_table_5():
    cold, warm = (
        dict(zip(CLASSES, row, strict=True)) for row in reference_celsius(["cold", "warm"])
    )
    assert (cold["nose"], cold["left_brow"], cold["top_lip"], cold["mouth_interior"]) == (
        31.5,
        31,
        32.5,
        35,
    )
    assert (warm["skin"], warm["beard"], warm["facewear"], to_scale(warm["glasses"])) == (
        35,
        32,
        28,
        0,
    )


def test_the_lenses_of_glasses_are_filled():
    mask = np.ones((256, 256), np.uint8)
    mask[50:90, 40:120] = CLASSES.index("glasses")
    expected = mask.copy()
    mask[53:87, 43:117] = mask[50:53, 80] = CLASSES.index("left_eye")
    np.testing.assert_array_equal(fill_glasses(mask), expected)


def test_the_patch_term_is_the_cost_of_the_best_matching():
    generator = torch.Generator().manual_seed(0)
    ours, theirs = torch.rand(2, 24, 1, 8, 8, generator=generator) * torch.rand(
        2, 24, 1, 1, 1, generator=generator
    )
    value = losses.patch_wasserstein(ours, torch.ones_like(ours), theirs, torch.zeros(24, 1, 2, 1))
    costs = cdist(ours.flatten(1), theirs.flatten(1), "sqeuclidean")
    # geomloss anneals in a few steps, and so ends a little short of the exact cost.
    assert value.item() == pytest.approx(costs[linear_sum_assignment(costs)].mean(), rel=0.15)


def test_patches_come_from_the_face_at_every_scale():
    generated = torch.zeros(2, 1, 64, 64, requires_grad=True)
    inside = torch.zeros(2, 1, 64, 64)
    inside[..., :10] = 1
    chances = torch.rand(2, 2, 2, 64, generator=torch.Generator().manual_seed(0))
    value = losses.patch_wasserstein(generated, inside, torch.full((2, 1, 64, 64), 0.5), chances)
    value.backward()
    assert value.item() == pytest.approx(2 * 64 * 0.25, rel=1e-3)
    assert (generated.grad[..., :10].sum((0, 1, 2)) < 0).all()
    assert not generated.grad[..., 24:].any()


def test_the_unbiased_patch_term_does_not_pull_towards_blur():
    generator = torch.Generator().manual_seed(0)
    noise, real = 0.1 * torch.randn(2, 8, 1, 64, 64, generator=generator)
    slopes = []
    for samples in (2, 3):
        contrast = torch.ones((), requires_grad=True)
        chances = torch.rand(8, 1, samples, 32, generator=generator)
        losses.patch_wasserstein(
            0.5 + contrast * noise, torch.ones_like(real), 0.5 + real, chances
        ).backward()
        slopes.append(contrast.grad.item())
    assert abs(slopes[1]) < 0.1 * slopes[0]


def test_the_landmark_loss_is_a_gaussian_log_likelihood():
    value = losses.gaussian_nll(
        torch.tensor([0.2, 0.5]), torch.tensor(0.01), torch.tensor([0.3, 0.3])
    )
    expected = -multivariate_normal([0.2, 0.5], 0.01).logpdf([0.3, 0.3]) - np.log(2 * np.pi)
    assert value.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("count", [68, 70])
def test_a_mirrored_face_keeps_its_points_in_order(count):
    points = draw_portrait(0, np.random.default_rng(0), turn=0).points[:count]
    mirrored = points[mirror_order(count)] * (-1, 1) + (2 * points[30, 0], 0)
    np.testing.assert_allclose(mirrored, points, atol=1e-3)
    assert points[0, 0] < points[36, 0] < points[39, 0] < points[42, 0] < points[16, 0]


def test_the_mesh_has_ibugs_points_on_real_faces(reference):
    errors = []
    for name, dense in np.load(reference / "data/facesynthetics_dense.npz").items():
        sparse = np.loadtxt(reference / "data/facesynthetics" / name.replace(".png", "_ldmks.txt"))[
            :68
        ]
        errors.append(
            np.linalg.norm(as_ibug(dense) * 512 - sparse, axis=1) / np.ptp(sparse, axis=0).mean()
        )
    typical = np.median(errors, axis=0)
    assert typical[17:].max() < 0.07
    assert typical[:17].max() < 0.12
