"""Whatever is done to a training window, its points must stay on the face."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from tfake.data.photometry import Photometry
from tfake.data.sets import Decoded, open_sets
from tfake.data.windows import WindowAugmentation, Windows, render
from tfake.models.landmarks import LandmarkerDescription, LandmarkShape
from tfake.regions import person, to_scale

DESCRIBED = LandmarkerDescription(shape=LandmarkShape(), size=96)
STILL = {"colours": Photometry(colour=0, gamma=0, blur=0), "invert": 0, "texture": 0}


class OneFace:
    def __init__(self, sample):
        self.train, self.decoder = [sample], lambda *_: lambda _: sample


def batch_of(sample, count=24, **options):
    windows = Windows(
        [OneFace(sample)], [], [1, 0], WindowAugmentation(**STILL | options), DESCRIBED, 0
    )
    return default_collate([windows(position) for position in range(count)])


def spot_at(number, faces):
    sample = open_sets(faces, ["portraits"], ["rgb_faces"])[0].decoder(999, 999)(0)
    ys, xs = np.indices(sample.mask.shape)
    x, y = sample.points[70][number]
    spot = np.exp(-((xs - x) ** 2 + (ys - y) ** 2) / 12).astype(np.float32)
    return Decoded(spot, np.ones_like(sample.mask), sample.points, {"unit": "counts"})


@pytest.mark.parametrize(
    "options", [{}, {"framed": 1}, {"area": (2, 5)}, {"flip": True, "framed": 0.5}]
)
def test_points_follow_the_pixels(faces, options):
    batch = batch_of(spot_at(36, faces), **options)
    flips = 0
    for image, points, sampling in zip(
        render(batch)[:, 0], batch["points"], batch["sampling"], strict=True
    ):
        flipped = bool(torch.det(sampling[0, :, :2]) < 0)
        point, flips = points[45 if flipped else 36] * 96 - 0.5, flips + flipped
        if point.min() > 10 and point.max() < 86:
            centre = [
                (axis * image.numpy()).sum() / image.sum() for axis in np.indices((96, 96))[::-1]
            ]
            np.testing.assert_allclose(centre, point, atol=0.2)
    assert (flips > 0) == ("flip" in options)


def test_a_neighbour_is_where_its_centre_is_said_to_be(faces):
    batch = batch_of(spot_at(30, faces), 40, neighbour=1, area=(3, 4))
    batch["layer"][..., 3] = batch["layer"][..., 0]
    shifts = batch["faces"][:, 1, :2] - batch["faces"][:, 0, :2]
    places = ((batch["points"][:, 30] + shifts) * 96 - 0.5).round().long()
    inside = ((places >= 0) & (places < 96)).all(1)
    assert inside.sum() > 10
    assert all(
        image[0, y, x] > 0.4
        for image, (x, y) in zip(render(batch)[inside], places[inside], strict=True)
    )
    assert (
        (batch["faces"][:, 1, :2] - 0.5).norm(dim=1) > (batch["faces"][:, 0, :2] - 0.5).norm(dim=1)
    ).all()


def test_faceless_windows_miss_the_face_and_have_random_points(faces):
    batch = batch_of(spot_at(30, faces), faceless=1)
    empty = ~batch["is_face"]
    assert empty.sum() > 16
    assert render(batch)[empty].max() < 0.05
    assert batch["points"][empty].var().item() == pytest.approx(1 / 12, rel=0.1)


def test_the_ambient_model_gives_any_room(faces):
    sample = spot_at(30, faces)
    mask = np.pad(np.ones((88, 88), np.uint8), 20)
    celsius = np.where(np.indices(mask.shape)[1] < 64, 30, 36).astype(np.float32)
    meta = {"unit": "celsius", "ambient": 21}
    warm = Decoded(to_scale(celsius) * person(mask), mask, sample.points, meta)
    batch = batch_of(warm, ambient=(21, 25), rotation=0, area=(1, 1))
    rooms = 20 + batch["backdrop"][:, 0, 0, 0] / 255 * 20
    for layer, room in zip(batch["layer"], rooms.tolist(), strict=True):
        skin = 20 + layer[..., 0][layer[..., 3] > 0] / 255 * 20
        assert skin.max().item() == pytest.approx(36, abs=0.1)
        assert skin.quantile(0.2).item() == pytest.approx(30 + room - 21, abs=0.2)
    assert rooms.max() - rooms.min() > 3
