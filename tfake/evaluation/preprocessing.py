"""The stack of filters that lets a landmarker for RGB work on thermal images (appendix B.3)."""

import cv2
import numpy as np

from dataset_curation.images.drawing import as_picture
from dataset_curation.images.thermal import ThermalImage

_WINDOW = 20.0, 45.0
# The paper does not give its two unsharp masks. These are ours: radius in pixels, and amount.
_UNSHARP = (2.0, 2.0), (5.0, 4.0)


def rgb_stack(image: ThermalImage) -> list[np.ndarray]:
    """Four (H, W, 3) uint8 pictures: two sharpenings of 20 to 45 °C, each also inverted.

    Average the points that a landmarker finds in them. Without degrees, the image's range is used.
    """
    gray = image.intensity(_WINDOW if image.unit == "celsius" else None)
    sharp = (gray + amount * (gray - cv2.GaussianBlur(gray, (0, 0), r)) for r, amount in _UNSHARP)
    pictures = [as_picture(each.clip(0, 1)) for each in sharp]
    return pictures + [255 - picture for picture in pictures]
