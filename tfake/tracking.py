"""Following faces from frame to frame."""

from dataclasses import replace

import numpy as np

from tfake.conventions import bounds
from tfake.face import Face

# A face that was lost keeps its number if it comes back within this many frames.
_PATIENCE = 15
_MIN_GAIN = 0.25


class Tracks:
    def __init__(self, smooth: bool) -> None:
        self._smooth, self._numbered = smooth, 0
        # Each track's latest face, and for how many frames it has been missing.
        self._latest: list[tuple[Face, int]] = []

    def visible(self) -> list[Face]:
        return [face for face, missing in self._latest if not missing]

    def update(self, found: list[Face]) -> list[Face]:
        """Number this frame's faces. The closest pairs of old and new are matched first."""
        pairs = sorted(
            (_distance(before, face), old, new)
            for old, (before, _) in enumerate(self._latest)
            for new, face in enumerate(found)
        )
        matches: dict[int, int] = {}
        for distance, old, new in pairs:
            if distance < 1 and new not in matches and old not in matches.values():
                matches[new] = old
        faces = []
        for new, face in enumerate(found):
            if new in matches:
                before, missing = self._latest[matches[new]]
                points = _smoothed(before, face) if self._smooth and not missing else face.points
                faces.append(replace(face, points=points, track=before.track))
            else:
                faces.append(replace(face, track=self._numbered))
                self._numbered += 1
        lost = [each for old, each in enumerate(self._latest) if old not in matches.values()]
        self._latest = [(face, 0) for face in faces]
        self._latest += [(face, missing + 1) for face, missing in lost if missing < _PATIENCE]
        return sorted(faces, key=lambda face: face.track or 0)


def _distance(before: Face, face: Face) -> float:
    """Between the centres, in extents of the face."""
    apart = np.linalg.norm(bounds(before.points)[0] - bounds(face.points)[0])
    return float(apart) / max(before.extent, face.extent, 1)


def _smoothed(before: Face, face: Face) -> np.ndarray:
    """Moves within a point's uncertainty are mostly jitter, and are damped. Larger ones pass, and
    so does a move that all points share, so the lag stays well below the uncertainty."""
    moves = face.points - before.points
    squared = np.maximum(np.square(moves).sum(1), 4 * np.square(moves.mean(0)).sum())
    gain = np.maximum(squared / (squared + np.square(face.uncertainty)), _MIN_GAIN)
    return before.points + gain[:, None] * moves
