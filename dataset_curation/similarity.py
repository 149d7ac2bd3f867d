"""Finding pairs that show nearly the same thing, by a perceptual hash of both images."""

from collections.abc import Sequence

import cv2
import numpy as np

from dataset_curation.images.thermal import ThermalImage

_BITS = 256
# Unrelated images differ in about half of their bits, and a recompressed copy in a few.
_NEAR = 0.1 * _BITS
_CHUNK = 2048


def signature(rgb: np.ndarray, thermal: ThermalImage) -> str:
    """For each image, the signs of its 16 x 16 lowest frequencies, as hexadecimal."""
    values = thermal.intensity(None) if thermal.stored.dtype.kind == "f" else thermal.stored
    bits = []
    for image in (cv2.cvtColor(np.ascontiguousarray(rgb), cv2.COLOR_RGB2GRAY), values):
        small = cv2.resize(image.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
        low = cv2.dct(small)[:16, :16]
        bits.append(low > np.median(low))
    return np.packbits(bits).tobytes().hex()


def nearest_twins(signatures: Sequence[str], others: Sequence[str]) -> list[int | None]:
    """For each signature, the index of one in `others` that is near in both images, if any."""
    twins: list[int | None] = [None] * len(signatures)
    for start in range(0, len(signatures), _CHUNK):
        ours = _signs(signatures[start : start + _CHUNK])
        for offset in range(0, len(others), _CHUNK):
            theirs = _signs(others[offset : offset + _CHUNK])
            agreement = (ours @ theirs.transpose(0, 2, 1)).min(0)
            for row in np.flatnonzero(agreement.max(1) >= _BITS - 2 * _NEAR):
                twins[start + row] = offset + int(agreement[row].argmax())
    return twins


def _signs(signatures: Sequence[str]) -> np.ndarray:
    """(2, N, bits) of -1 and 1, whose products count agreements less disagreements."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(signatures)), np.uint8))
    signs = bits.reshape(-1, 2, _BITS).transpose(1, 0, 2).astype(np.float32, order="C")
    return 2 * signs - 1
