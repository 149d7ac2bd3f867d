"""The forms in which callers hand over images, and the range in which networks take them."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from dataset_curation.errors import UserError
from dataset_curation.images.files import read_bytes
from dataset_curation.images.rgb import decode_rgb, rgb_of

ImageInput = str | PathLike | Image.Image | np.ndarray | Tensor


def rgb_to_model_range(rgb: Tensor) -> Tensor:
    """(B, H, W, 3) uint8 to (B, 3, H, W) float32 in [-1, 1], laid out channels-last."""
    return rgb.permute(0, 3, 1, 2) / 127.5 - 1


def thermal_to_model_range(thermal: Tensor) -> Tensor:
    """(B, H, W) in [0, 1] to (B, 1, H, W) in [-1, 1]."""
    return thermal[:, None] * 2 - 1


def as_rgb_arrays(images: ImageInput | Iterable[ImageInput]) -> list[np.ndarray]:
    """One image, a batch or a list as (H, W, 3) uint8 arrays."""
    batched = isinstance(images, np.ndarray | Tensor) and images.ndim == 4
    single = isinstance(images, ImageInput) or not isinstance(images, Iterable)
    each: Iterable = [images] if single and not batched else images  # type: ignore[assignment]
    arrays = [as_rgb(image) for image in each]
    if not arrays:
        raise UserError("no images were given")
    return arrays


def as_rgb(image: ImageInput) -> np.ndarray:
    if isinstance(image, str | PathLike):
        try:
            return decode_rgb(read_bytes(Path(image)))
        except UserError as error:
            raise UserError(f"{image} {error}") from None
    if isinstance(image, Image.Image):
        return rgb_of(image)
    if not isinstance(image, np.ndarray | Tensor):
        raise UserError(f"an image must be a path, PIL image, array or tensor, not {type(image)}")
    if not str(image.dtype).endswith("uint8"):
        raise UserError(f"image arrays must be uint8 (0 to 255), not {image.dtype}")
    pixels = image.cpu().numpy() if isinstance(image, Tensor) else image
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    else:
        # Where both ends could be the channels, each library's own convention decides.
        axes = (0, 2) if isinstance(image, Tensor) else (2, 0)
        axis = next((a for a in axes if pixels.ndim == 3 and pixels.shape[a] in (1, 3, 4)), None)
        pixels = np.empty(0) if axis is None else np.moveaxis(pixels, axis, 2)
    if pixels.size == 0:
        raise UserError(f"an image needs 1, 3 or 4 channels, first or last: {tuple(image.shape)}")
    return rgb_of(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
