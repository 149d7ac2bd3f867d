"""The landmarker's training windows (appendix B.2).

Workers decode each image, cut it down to the part in view, and draw every random number. The
device then turns, shears, composes, recolours, blurs and adds noise for the whole batch at once.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from dataset_curation.faces.checks import IGNORED
from dataset_curation.images.drawing import as_picture
from dataset_curation.images.geometry import moved, scaling, warp
from tfake.ambient.shifts import shift_by_maximin
from tfake.conventions import bounds, mirror_order
from tfake.data.distractors import draw_distractor
from tfake.data.photometry import Photometry, degrade, per_image, relight
from tfake.data.placement import Placement
from tfake.data.sets import Decoded, FaceSet
from tfake.models.landmarks import LandmarkerDescription, stretched
from tfake.regions import face_only, person, to_celsius, to_scale
from thermalgen.data.augment import Range
from thermalgen.data.loader import Batch
from thermalgen.data.mix import Order
from thermalgen.training.recipe import Fraction

Arrays = dict[str, np.ndarray]
# A place this many windows away is out of sight.
_FAR = 9.0
_TEXTURE_VIEWS = Placement(rotation=180, area=(0.05, 0.5), flip=True)


class WindowAugmentation(Placement):
    """`docs/faces.md` describes each. The defaults are the paper's."""

    repeats: PositiveInt = 1
    colours: Photometry = Photometry(noise=0.2)
    invert: Fraction = 0.1
    texture: Fraction = 0.25
    ambient: Range | None = None
    region_jitter: NonNegativeFloat = 0.0
    framed: Fraction = 0.0
    faceless: Fraction = 0.0
    cut_out_rgb: Fraction = 0.0
    segmented: Fraction = 0.0
    neighbour: Fraction = 0.0
    occlusion: Fraction = 0.0
    faint: Fraction = 0.0


class Windows:
    """`weights` are of the `faces`, then of the `textures`, and last of simulated distractors."""

    def __init__(
        self,
        faces: Sequence[FaceSet],
        textures: Sequence[FaceSet],
        weights: Sequence[float],
        augment: WindowAugmentation,
        described: LandmarkerDescription,
        seed: int,
    ) -> None:
        self._augment, self._described, self._size = augment, described, described.size
        self._count, self._canvas = described.shape.points, math.ceil(1.25 * described.size)
        self._mirror = mirror_order(self._count) if augment.flip else None
        decoders = [each.decoder(self._size, 3 * self._size) for each in (*faces, *textures)]
        sizes = [len(each.train) for each in (*faces, *textures)]
        self._textures = list(zip(decoders, sizes, strict=True))[len(faces) :]
        sources = zip([*decoders, None], [*sizes, 1], weights, strict=True)
        self._decoders, sizes, shares = zip(*(each for each in sources if each[2]), strict=True)  # type: ignore[assignment]
        self._order = Order(sizes, shares, seed)

    def __call__(self, position: int) -> Arrays:
        draw, random = self._order[position // self._augment.repeats], self._order.random(position)
        decode = self._decoders[draw.style]
        sample = decode(draw.index) if decode else None
        if sample is not None and self._count in sample.points:
            arrays, thermal = self._face(sample, random), sample.pixels.ndim == 2
        else:
            thermal = sample is None or random.random() < 0.5
            arrays = self._negative(sample, random)
        return arrays | self._finish(thermal, random)

    def _face(self, sample: Decoded, random: np.random.Generator) -> Arrays:
        augment, size, points = self._augment, self._size, sample.points[self._count]
        view, faceless = self._view(points, sample.pixels.shape, random)
        if self._mirror is not None and np.linalg.det(view) < 0:
            points = points[self._mirror]
        points = (moved(points, view) + 0.5) / size

        to_canvas, shape = self._staging(view, sample.pixels.shape), (self._canvas, self._canvas)
        pixels, thermal = warp(sample.pixels, to_canvas, shape), sample.pixels.ndim == 2
        backdrop, cut_out = np.zeros((size, size, 3), np.uint8), False
        if sample.mask is not None and (thermal or random.random() < augment.cut_out_rgb):
            mask, cut_out = warp(sample.mask, to_canvas, shape, labels=True), True
            room = 0.0
            if thermal:
                # The outermost pixels are mixed with a background that is about to be replaced.
                mask = mask * cv2.erode(person(mask).astype(np.uint8), None)
                pixels, room = self._rewarmed(pixels, mask, sample.meta, random)
            segmented = random.random() < augment.segmented
            shown = face_only(mask) if segmented else person(mask)
            if not segmented:
                backdrop = self._backdrop(thermal, room, random)
        else:
            shown = warp(np.ones(sample.pixels.shape[:2], np.uint8), to_canvas, shape, labels=True)

        centre, extent = bounds(points)
        sampling = _unit(self._canvas) @ to_canvas @ np.linalg.inv(_unit(size) @ view)
        shift = np.full(2, _FAR)
        if cut_out and not faceless and random.random() < augment.neighbour:
            aside = np.array(
                [random.choice([-1, 1]) * random.uniform(1, 1.8), random.normal(0, 0.4)]
            )
            # The face to mark is the one nearer the middle.
            if np.hypot(*(centre + aside * extent - 0.5)) > np.hypot(*(centre - 0.5)) + extent / 3:
                shift = aside * extent
        beside = sampling @ [[1, 0, -2 * shift[0]], [0, 1, -2 * shift[1]], [0, 0, 1]]
        faces = [[*centre, extent], [*(centre + shift), extent]]
        picture = as_picture(pixels.clip(0, 1)) if thermal else pixels
        arrays = _packed(picture, shown, [sampling, beside], backdrop, points, faces)
        return arrays | self._no_face(random) if faceless else arrays

    def _view(
        self, points: np.ndarray, shape: tuple[int, ...], random: np.random.Generator
    ) -> tuple[np.ndarray, bool]:
        """The window's matrix, and whether it shows only hair, clothes or background."""
        augment, size = self._augment, self._size
        if random.random() < augment.faceless:
            view = augment.apart_from(points, shape, size, random)
            if view is not None:
                return view, True
        if random.random() < augment.framed:
            return augment.around(points, self._described.margin, size, random), False
        return augment.anywhere(shape, size, random), False

    def _negative(self, sample: Decoded | None, random: np.random.Generator) -> Arrays:
        if sample is None:
            backdrop = as_picture(draw_distractor(self._size, random))
        else:
            backdrop = self._texture(sample, random)
        nothing = np.zeros((self._canvas, self._canvas, 3), np.uint8)
        arrays = _packed(nothing, nothing[..., 0], [np.eye(3)] * 2, backdrop, np.empty(0), [])
        return arrays | self._no_face(random)

    def _no_face(self, random: np.random.Generator) -> Arrays:
        """Random points, which teach the network to answer with a wide variance."""
        return {
            "points": random.random((self._count, 2), np.float32),
            "faces": np.array([[_FAR, _FAR, 1]] * 2, np.float32),
            "is_face": np.array(False),
        }

    def _staging(self, view: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The matrix that fits what the view shows into the canvas, unturned and at its scale."""
        edges = -0.5, self._size - 0.5
        corners = moved(np.array([(x, y) for x in edges for y in edges]), np.linalg.inv(view))
        low, high = corners.min(0).clip(0, None), np.minimum(corners.max(0), shape[1::-1])
        scale = min(abs(np.linalg.det(view)) ** 0.5, self._canvas / max((high - low).max() + 1, 1))
        return scaling(scale, tuple(low))

    def _rewarmed(
        self, pixels: np.ndarray, mask: np.ndarray, meta: dict, random: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """The person in another room, and that room's level."""
        augment, room = self._augment, 0.0
        if meta["unit"] != "celsius":
            return pixels, room
        celsius = to_celsius(pixels)
        if augment.region_jitter:
            offsets = random.normal(0, augment.region_jitter, IGNORED + 1).astype(np.float32)
            celsius = celsius + cv2.GaussianBlur(offsets[mask], (0, 0), self._size / 80)
        if augment.ambient and "ambient" in meta:
            ambient = random.uniform(*augment.ambient)
            celsius = shift_by_maximin(celsius, np.array(ambient - meta["ambient"]), person(mask))
            room = float(to_scale(np.array(ambient)).clip(0, 1))
        return to_scale(celsius), room

    def _backdrop(self, thermal: bool, room: float, random: np.random.Generator) -> np.ndarray:
        if not self._textures or (thermal and random.random() >= self._augment.texture):
            return np.full((self._size, self._size, 3), round(255 * room), np.uint8)
        decode, count = self._textures[random.integers(len(self._textures))]
        texture = self._texture(decode(int(random.integers(count))), random)
        return (
            (texture * np.float32(random.uniform(0.3, 1))).astype(np.uint8) if thermal else texture
        )

    def _texture(self, sample: Decoded, random: np.random.Generator) -> np.ndarray:
        view = _TEXTURE_VIEWS.anywhere(sample.pixels.shape, self._size, random)
        return warp(sample.pixels, view, (self._size, self._size))

    def _finish(self, thermal: bool, random: np.random.Generator) -> Arrays:
        augment, cover = self._augment, np.zeros(5)
        if random.random() < augment.occlusion:
            if random.random() < 0.5:  # The frame's edge, beyond which a search sees black.
                cover[:4], side = (-1, -1, 2, 2), random.integers(4)
                cover[side] = random.uniform(0.5, 0.9) if side < 2 else random.uniform(0.1, 0.5)
            else:
                centre, half = random.random(2), random.uniform(0.04, 0.16, 2)
                cover[:] = *(centre - half), *(centre + half), random.random()
        contrast = random.uniform(0.15, 1) if random.random() < augment.faint else 1.0
        black = random.random() * (1 - contrast)
        levels = black, black + contrast
        inverted = thermal and random.random() < augment.invert
        return augment.colours.draw(random, self._size, thermal) | {
            "cover": cover.astype(np.float32),
            "levels": np.array(levels[::-1] if inverted else levels, np.float32),
        }


def render(batch: Batch) -> Tensor:
    """The windows of a batch, (B, 3, S, S) in [0, 1]."""
    layers, images = (batch[key].permute(0, 3, 1, 2) / 255 for key in ("layer", "backdrop"))
    for sampling in reversed(batch["sampling"].unbind(1)):
        grid = F.affine_grid(sampling, list(images.shape), align_corners=False)
        seen = F.grid_sample(layers, grid, align_corners=False)
        images = images.lerp(seen[:, :3], seen[:, 3:])
    line = (torch.arange(images.shape[3], device=images.device) + 0.5) / images.shape[3]
    left, top, right, bottom, level = map(per_image, batch["cover"].unbind(1))
    covered = (line > left) & (line < right) & (line[:, None] > top) & (line[:, None] < bottom)
    images = stretched(torch.where(covered, level, degrade(relight(images, batch), batch)))
    black, white = map(per_image, batch["levels"].unbind(1))
    return black + images * (white - black)


def _packed(
    picture: np.ndarray,
    shown: np.ndarray,
    sampling: list[np.ndarray],
    backdrop: np.ndarray,
    points: np.ndarray,
    faces: list,
) -> Arrays:
    """`faces` are the centre and extent of the face and of its neighbour, as fractions."""
    layer = cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)
    layer[..., 3] *= shown
    return {
        "layer": layer,
        "sampling": np.array(sampling, np.float32)[:, :2],
        "backdrop": backdrop,
        "points": points.astype(np.float32),
        "faces": np.array(faces, np.float32),
        "is_face": np.array(True),
    }


def _unit(size: int) -> np.ndarray:
    """From pixels to the -1 to 1 that `grid_sample` uses."""
    return np.array([[2 / size, 0, 1 / size - 1], [0, 2 / size, 1 / size - 1], [0, 0, 1]])
