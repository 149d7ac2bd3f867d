"""An image in, its faces out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
import torch
from torchvision.ops import roi_align

from dataset_curation.errors import UserError
from tfake import search
from tfake.conventions import bounds
from tfake.face import Face
from tfake.frames import FaceInput, as_frame, brightness
from tfake.models import published
from tfake.models.landmarks import LandmarkNetwork
from tfake.tracking import Tracks
from thermalgen.hardware import default_device

Strategy = Literal["search", "whole", "refine", "sliding"]
_BATCH = 64
_REFINEMENTS = 4
# By default the smallest face that is looked for is this share of the frame's longer side.
_MIN_SHARE = {"pooled": 1 / 11, "spatial": 1 / 20}
_MIN_PIXELS = 12
# Over the window's size, this is how many of the smallest faces may fit across a frame.
_MAX_SEARCH = 16_000
# While faces are tracked, the whole frame is searched for new ones this often.
_SEARCH_EVERY = 10


class Landmarker:
    def __init__(self, network: LandmarkNetwork) -> None:
        self.network, self.description = network, network.description

    @classmethod
    def from_pretrained(cls, name: str | Path, device: str | torch.device | None = None) -> Self:
        """Load a folder, a Hub id, or the authors' `70.pt` or `478.pt`, onto the GPU if any."""
        path = Path(name).expanduser()
        if path.suffix.lower() in published.SUFFIXES and not path.is_dir():
            network = published.load_published(path).to(device or default_device())
        else:
            network = LandmarkNetwork.from_pretrained(name, device)
        return cls(network.to(memory_format=torch.channels_last))

    def save_pretrained(self, folder: str | Path) -> None:
        self.network.save_pretrained(folder)

    def __call__(
        self,
        image: FaceInput,
        strategy: Strategy = "search",
        *,
        unit: str | None = None,
        threshold: float | None = None,
        min_face: float | None = None,
    ) -> list[Face]:
        """The faces in a path, PIL image or array, the surest first.

        `whole`, `refine` and `sliding` are the paper's strategies, of which the first two find
        one face at most. `unit` says that an array holds `celsius`, `kelvin` or `fahrenheit`.
        `threshold` replaces the model's limit on `Face.doubt`; `math.inf` gives the best guess
        however poor. `min_face` is the smallest face that `search` looks for, in pixels.
        """
        if strategy not in get_args(Strategy):
            raise UserError(f"strategy must be {', '.join(get_args(Strategy))}, not {strategy!r}")
        return self._find(brightness(as_frame(image, unit)), strategy, threshold, min_face)

    def track(
        self,
        frames: Iterable[FaceInput],
        *,
        unit: str | None = None,
        threshold: float | None = None,
        min_face: float | None = None,
        smooth: bool = True,
    ) -> Iterator[list[Face]]:
        """Each frame's faces, numbered through the video. It is read one frame at a time."""
        tracks = Tracks(smooth)
        for number, frame in enumerate(frames):
            image, known = brightness(as_frame(frame, unit)), tracks.visible()
            followed = self._refine(image, self._framing(known), self._min_face(image, min_face))
            found = self._sure(followed, threshold)
            if number % _SEARCH_EVERY == 0 or len(found) < max(len(known), 1):
                found = self._sure(
                    found + self._find(image, "search", threshold, min_face), threshold
                )
            yield tracks.update(found)

    @torch.inference_mode()
    def _find(
        self, image: np.ndarray, strategy: str, threshold: float | None, min_face: float | None
    ) -> list[Face]:
        height, width = image.shape[:2]
        head, min_face = self.description.shape.head, self._min_face(image, min_face)
        if image.min() == image.max():
            return []
        if strategy == "sliding":
            faces = self._look(image, search.sliding(height, width))
        elif strategy != "search":
            faces = self._look(image, search.whole(height, width))
            faces = self._look(image, self._framing(faces)) if strategy == "refine" else faces
        elif head == "spatial":
            windows = search.proposed(self.network, image, min_face, threshold == math.inf)
            faces = self._refine(image, windows, min_face)
        else:
            faces = self._search_by_grid(image, min_face, self._limit(threshold))
        if not faces and threshold == math.inf:
            faces = self._look(image, search.whole(height, width))
        return self._sure(faces, threshold)

    def _search_by_grid(self, image: np.ndarray, min_face: float, limit: float) -> list[Face]:
        """Every look stays a candidate, as with sliding windows. The paper's head shrinks a face
        that it is unsure of, so windows that only followed it could spiral inwards."""
        height, width = image.shape[:2]
        rough = self._look(image, search.coarse(height, width, min_face))
        # A window that only half holds a face is unsure of it, yet points the right way.
        faces = latest = self._sure(rough, max(4 * limit, min(face.doubt for face in rough)))
        for _ in range(2):
            latest = self._look(image, self._framing(latest))
            faces = faces + latest
        return _plausible(faces, image, min_face)

    def _refine(self, image: np.ndarray, windows: np.ndarray, min_face: float) -> list[Face]:
        """Move each window onto its own prediction until it stays there."""
        settled: list[Face] = []
        for left in reversed(range(_REFINEMENTS)):
            faces = self._look(image, windows)
            better = self._framing(faces)
            moves = np.abs(better - windows) / windows[:, 2:]
            still = (moves <= (0.06, 0.06, 0.15)).all(axis=1) | (left == 0)
            settled += [face for face, done in zip(faces, still, strict=True) if done]
            windows = better[~still]
        return _plausible(settled, image, min_face)

    def _min_face(self, image: np.ndarray, wanted: float | None) -> float:
        """No smaller than keeps the search's largest image within bounds."""
        longer, described = max(image.shape[:2]), self.description
        if wanted is None:
            return max(longer * _MIN_SHARE[described.shape.head], _MIN_PIXELS)
        if not 0 < wanted < math.inf:
            raise UserError(f"min_face must be a number of pixels above 0, not {wanted}")
        return max(wanted, longer * described.size / _MAX_SEARCH, _MIN_PIXELS / 2)

    @torch.inference_mode()
    def _look(self, image: np.ndarray, windows: np.ndarray) -> list[Face]:
        if not len(windows):
            return []
        described, frame = self.description, search.as_batch(image, self.network.device)
        # A wild prediction may ask for a vast window, whose cost grows with its area.
        sides = windows[:, 2:].clip(max=3 * max(image.shape))
        # Measured from the image's edge, half a pixel before the first pixel's centre.
        corners = windows[:, :2] + 0.5 - sides / 2
        boxes = torch.from_numpy(np.c_[corners, corners + sides]).to(frame)
        outputs = []
        for batch in boxes.split(_BATCH):
            crops = roi_align(frame, [batch], described.size, aligned=True)
            outputs.append(torch.dstack(self.network.locate(crops)))
        values = torch.cat(outputs).cpu().numpy()
        if not np.isfinite(values).all():
            raise UserError("the landmarker gave NaN: its weights are bad")
        points = corners[:, None] - 0.5 + values[..., :2] * sides[:, None]
        deviations = np.sqrt(values[..., 2] * described.variance_scale) * sides
        doubts = values[..., 2].mean(axis=1).tolist()
        faces = [Face(*each) for each in zip(points, deviations, doubts, strict=True)]
        return [_doubted_outside(face, image) for face in faces]

    def _framing(self, faces: Sequence[Face]) -> np.ndarray:
        windows = np.empty((len(faces), 3))
        for row, face in zip(windows, faces, strict=True):
            row[:2], extent = bounds(face.points)
            row[2] = max(float(extent), 4) * self.description.margin
        return windows

    def _limit(self, threshold: float | None) -> float:
        if threshold is not None and not threshold > 0:
            raise UserError(f"the threshold must be above 0, not {threshold}")
        return self.description.threshold if threshold in (None, math.inf) else threshold

    def _sure(self, faces: Sequence[Face], threshold: float | None) -> list[Face]:
        """Those within the limit, and of faces that overlap only the surest."""
        limit, kept = self._limit(threshold), list[Face]()
        for face in sorted(faces, key=lambda face: face.doubt):
            if face.doubt > limit and (kept or threshold != math.inf):
                break
            if not any(map(face.overlaps, kept)):
                kept.append(face)
        return kept


def _plausible(faces: list[Face], image: np.ndarray, min_face: float) -> list[Face]:
    """Without those that have shrunk onto a speck, or wandered out of the frame."""
    large = (face for face in faces if face.extent >= 0.6 * min_face)
    return [face for face in large if _beyond(face, image).any(axis=1).mean() < 0.6]


def _beyond(face: Face, image: np.ndarray) -> np.ndarray:
    return face.points - face.points.clip(-0.5, np.subtract(image.shape[1::-1], 0.5))


def _doubted_outside(face: Face, image: np.ndarray) -> Face:
    """A point beyond the frame is a guess, and the farther out the worse."""
    beyond = _beyond(face, image)
    if not beyond.any():
        return face
    return replace(face, uncertainty=np.hypot(face.uncertainty, 0.25 * np.hypot(*beyond.T)))
