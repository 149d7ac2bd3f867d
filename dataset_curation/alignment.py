"""Measuring and correcting how a rig's RGB camera is displaced from its thermal camera.

Brightness does not carry over between the two, but the directions of edges do. One pair gives a
weak signal, so agreement is summed over many pairs, all of which share the rig's transform.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft, ndimage

_COARSE_SIDE, _FINE_SIDE = 80, 320
_ZOOMS = 1.03 ** np.arange(-24, 36)
_MIN_CONFIDENCE = 8.0
_CELLS, _REACH = 4, 3


@dataclass(frozen=True)
class Frames:
    """A pair as two gray float32 images, which may be shrunk, and the thermal one's true shape."""

    rgb: np.ndarray
    thermal: np.ndarray
    shape: tuple[int, int]


def estimate_transform(frames: Sequence[Frames], squeeze: float) -> np.ndarray | None:
    """The (2, 3) matrix of `Rig`, or None if no transform stands out.

    `squeeze` is the RGB's aspect ratio over the thermal's. If it is not 1, either the RGB is
    meant to be stretched, or both cameras have square pixels and see different fields.
    """
    shape = np.median([each.shape for each in frames], axis=0)
    squeezes = [1.0] if abs(np.log(squeeze)) < 0.01 else [1.0, squeeze]
    confidence, matrix = _search(frames, shape, squeezes)
    if confidence < _MIN_CONFIDENCE:
        return None
    for side in (_COARSE_SIDE, _FINE_SIDE // 2, _FINE_SIDE):
        step = max(shape.max() / side, 1)
        thermal = _edges(
            [_view(each.thermal, each.shape, np.eye(3), shape, step) for each in frames]
        )
        rgb = _edges([_view(each.rgb, each.shape, matrix, shape, step) for each in frames])
        correction = _refine(thermal, rgb)
        correction[:2, 2] *= step
        matrix = matrix @ correction
    return matrix[:2]


def mean_displacement(matrix: np.ndarray, shape: tuple[int, int]) -> float:
    """How far `matrix` moves the pixels of an image, on average."""
    y, x = np.meshgrid(*(np.linspace(-0.45, 0.45, 10) * side for side in shape))
    points = np.stack([x.ravel(), y.ravel(), np.ones(x.size)])
    return float(np.linalg.norm(matrix @ points - points[:2], axis=0).mean())


def shared_region(matrix: np.ndarray, shape: tuple[int, int]) -> tuple[slice, slice]:
    """The rows and columns of a thermal image that the RGB camera also sees."""
    half = np.array(shape[::-1]) / 2
    corners = half * np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])
    x, y = np.linalg.solve(matrix[:, :2], (corners - matrix[:, 2]).T) + half[:, None]
    left, right = np.clip([np.ceil(max(x[0], x[2])), np.floor(min(x[1], x[3]))], 0, shape[1])
    top, bottom = np.clip([np.ceil(max(y[0], y[1])), np.floor(min(y[2], y[3]))], 0, shape[0])
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def warp_rgb(rgb: np.ndarray, matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`rgb`, of any size, resampled onto the grid of a thermal image of `shape`."""
    full = np.vstack([matrix, [0, 0, 1]])
    return _view(rgb, shape, full, np.array(shape), 1, cv2.BORDER_REPLICATE)


def _view(
    image: np.ndarray,
    shape: tuple[int, int],
    matrix: np.ndarray,
    canvas: np.ndarray,
    step: float,
    border: int = cv2.BORDER_CONSTANT,
) -> np.ndarray:
    """Sample `image`, taken to span `shape`, at `matrix` of a centred grid `step` pixels apart.

    The grid spans `canvas`. It is NaN outside the image, so that the border makes no edge.
    """
    # Shrinking first, to about the grid's own density, keeps fine detail from aliasing.
    density = np.linalg.norm(matrix[:2, :2], axis=1) * step
    size = np.minimum(np.ceil(np.array(shape[::-1]) / density), image.shape[1::-1]).astype(int)
    image = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
    grid = np.maximum(np.round(canvas[::-1] / step), 1).astype(int)
    from_grid = np.diag([step, step, 1.0])
    from_grid[:2, 2] = -step * (grid - 1) / 2
    to_image = np.column_stack([np.diag(size / shape[::-1]), (size - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    mapping = to_image @ matrix @ from_grid
    return cv2.warpAffine(image, mapping, grid.tolist(), None, flags, border, float("nan"))


def _edges(images: Sequence[np.ndarray]) -> np.ndarray:
    """(N, H, W) complex: each edge's doubled angle, which is the same for either polarity."""
    fields = []
    for image in images:
        x, y = (cv2.Scharr(image, cv2.CV_32F, *axes) for axes in ((1, 0), (0, 1)))
        gradient = np.nan_to_num(x) + 1j * np.nan_to_num(y)
        gradient[[0, -1]] = gradient[:, [0, -1]] = 0
        power = gradient.real**2 + gradient.imag**2
        field = gradient**2 / (power + 0.5 * power.mean() + 1e-12)
        # Without its mean, a direction that prevails everywhere does not favour any shift.
        fields.append(((field - field.mean()) * (power > 0)).astype(np.complex64))
    return np.stack(fields)


def _search(
    frames: Sequence[Frames], shape: np.ndarray, squeezes: Sequence[float]
) -> tuple[float, np.ndarray]:
    """The best zoom and shift, and how many deviations its agreement stands above chance."""
    step = max(shape.max() / _COARSE_SIDE, 1)
    thermal = _edges([_view(each.thermal, each.shape, np.eye(3), shape, step) for each in frames])
    padded = [fft.next_fast_len(side * 4 // 3) for side in thermal.shape[1:]]
    spectrum = fft.fft2(thermal, padded).conj()
    shifts = [np.fft.fftfreq(side, 1 / side) for side in padded]
    allowed = np.outer(*(np.abs(each) <= len(each) / 5 for each in shifts))
    small = [
        cv2.resize(each.rgb, (3 * _COARSE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        for each in frames
    ]

    def trial(zoom: float, squeeze: float) -> tuple[float, float, np.ndarray]:
        matrix = np.diag([1 / zoom / squeeze, 1 / zoom, 1])
        views = [
            _view(rgb, each.shape, matrix, shape, step)
            for rgb, each in zip(small, frames, strict=True)
        ]
        agreement = fft.ifft2((spectrum * fft.fft2(_edges(views), padded)).sum(0)).real
        # Scenes' layouts agree broadly at any shift. Only matching edges make a narrow peak.
        agreement -= ndimage.uniform_filter(agreement, 9, mode="wrap")
        row, column = np.unravel_index(np.where(allowed, agreement, -np.inf).argmax(), padded)
        chance = 1.4826 * np.median(np.abs(agreement[allowed])) + 1e-6
        shift = np.array(
            [[1, 0, shifts[1][column] * step], [0, 1, shifts[0][row] * step], [0, 0, 1]]
        )
        return agreement[row, column] / chance, zoom, matrix @ shift

    # Most rigs are nearly aligned, and a match as clear as this one needs no wider search.
    nearby = max((trial(zoom, 1) for zoom in (1 / 1.03, 1, 1.03)), key=lambda each: each[0])
    if nearby[0] > 2 * _MIN_CONFIDENCE and nearby[1] == 1 and len(squeezes) == 1:
        return nearby[0], nearby[2]
    best = max(
        (trial(zoom, each) for zoom in _ZOOMS for each in squeezes), key=lambda each: each[0]
    )
    return best[0], best[2]


def _refine(thermal: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """The small affine map that best explains each cell's own shift, in the fields' pixels."""
    rows, columns = ((side - 2 * _REACH) // _CELLS for side in thermal.shape[1:])
    if min(rows, columns) < 4:
        return np.eye(3)

    def cells(field: np.ndarray, down: int, across: int) -> np.ndarray:
        part = field[down : down + rows * _CELLS, across : across + columns * _CELLS]
        return part.reshape(_CELLS, rows, _CELLS, columns, -1)

    thermal, rgb = (
        np.ascontiguousarray(np.moveaxis(f, 0, 2)).view(np.float32) for f in (thermal, rgb)
    )
    fixed, span = cells(thermal, _REACH, _REACH), range(2 * _REACH + 1)
    agreement = np.array(
        [[np.einsum("aibjn,aibjn->ab", fixed, cells(rgb, y, x)) for x in span] for y in span]
    )
    centres, moves, weights = [], [], []
    for a, b in np.ndindex(_CELLS, _CELLS):
        surface = agreement[:, :, a, b]
        y, x = np.unravel_index(surface.argmax(), surface.shape)
        if surface[y, x] > 0 and 0 < y < span[-1] and 0 < x < span[-1]:
            lines = surface[y, x - 1 : x + 2], surface[y - 1 : y + 2, x]
            bends = np.array(
                [2 * middle - before - after + 1e-9 for before, middle, after in lines]
            )
            slopes = np.array([after - before for before, _, after in lines])
            moves.append(np.array([x, y]) - _REACH + slopes / (2 * bends))
            # A cell of horizontal edges knows its vertical shift only.
            weights.append(bends)
            x_centre = _REACH + (b + 0.5) * columns - thermal.shape[1] / 2
            centres.append([x_centre, _REACH + (a + 0.5) * rows - thermal.shape[0] / 2, 1])
    correction = np.eye(3)
    if len(moves) >= 6:
        for axis in (0, 1):
            correction[axis] += _robust_fit(
                np.array(centres), np.array(moves)[:, axis], np.array(weights)[:, axis]
            )
    return correction


def _robust_fit(points: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares in which a cell that disagrees with the rest counts ever less."""
    residuals = np.zeros_like(targets)
    for _ in range(5):
        root = np.sqrt(weights / (1 + (residuals / 0.5) ** 2))
        solution = np.linalg.lstsq(points * root[:, None], targets * root)[0]
        residuals = targets - points @ solution
    return solution
