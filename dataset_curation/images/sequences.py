"""Files of one frame or many, thermal or RGB, read one frame at a time."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.images import radiometric
from dataset_curation.images.files import MAX_PIXELS, read_bytes
from dataset_curation.images.rgb import decode_rgb
from dataset_curation.images.thermal import (
    THERMAL_SUFFIXES,
    Calibration,
    ColourError,
    ThermalImage,
    decode_thermal,
    is_coloured,
    one_channel,
)
from dataset_curation.images.tiff import tiff_pages
from dataset_curation.images.video import VIDEO_SUFFIXES, reading_video, upright_frames

FRAME_SUFFIXES = THERMAL_SUFFIXES | VIDEO_SUFFIXES | {".seq", ".fff"}
# A picture in colour is (H, W, 3) uint8.
Frame = ThermalImage | np.ndarray


def read_frames(path: Path, calibration: Calibration = Calibration()) -> Iterator[Frame]:
    """An image, a video, a TIFF's pages, an `.npy` of (frames, H, W), or a FLIR `.seq`."""
    suffix = path.suffix.lower()
    try:
        if suffix in (".seq", ".fff"):
            calibration.refuse_units()
            for celsius, ambient in radiometric.flir_sequence(
                path, calibration.emissivity, calibration.reflected
            ):
                yield ThermalImage(one_channel(celsius), "celsius", ambient=ambient)
        elif (arrays := _arrays(path, suffix)) is not None:
            for values in arrays:
                coloured = values.ndim == 3 and values.dtype == np.uint8 and is_coloured(values)
                yield values if coloured else calibration.apply(one_channel(values))
        else:
            content = read_bytes(path)
            try:
                yield decode_thermal(content, suffix, calibration)
            except ColourError:
                yield decode_rgb(content)
    except UserError as error:
        raise UserError(f"{path} {error}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from None


def read_frame(path: Path, calibration: Calibration = Calibration()) -> Frame:
    frames = list(islice(read_frames(path, calibration), 2))
    if len(frames) != 1:
        raise UserError(f"{path} holds {'several frames' if frames else 'no frame'}, not one image")
    return frames[0]


def _arrays(path: Path, suffix: str) -> Iterator[np.ndarray] | None:
    """None for a file of one image, which the thermal reader knows best."""
    if suffix in VIDEO_SUFFIXES:
        return _video(path)
    if suffix == ".npy":
        return _stack(path)
    return tiff_pages(path) if suffix in (".tif", ".tiff") else None


def _video(path: Path) -> Iterator[np.ndarray]:
    with reading_video(path) as video:
        if (layout := getattr(video.streams.video[0], "format", None)) is None:
            raise UserError("is damaged or cut short")
        deep = layout.name.startswith(("gray1", "grayf"))
        for _, pixels in upright_frames(video, "gray16le" if deep else "rgb24"):
            yield np.ascontiguousarray(pixels)


def _stack(path: Path) -> Iterator[np.ndarray] | None:
    try:
        shape = np.load(path, mmap_mode="r", allow_pickle=False).shape
    except (ValueError, EOFError, AttributeError):
        return None
    if len(shape) < 3 or (len(shape) == 3 and shape[2] in (1, 3)):
        return None
    if shape[3:] not in ((), (1,), (3,)):
        raise UserError(f"has shape {shape}, not (frames, height, width)")
    # Mapped anew for each frame, because the pages of one lasting map would pile up in memory.
    return (_checked(np.load(path, mmap_mode="r")[number]) for number in range(shape[0]))


def _checked(values: np.ndarray) -> np.ndarray:
    if not 0 < values.size <= MAX_PIXELS or values.dtype.kind not in "uif":
        raise UserError(f"has frames of {values.dtype} {values.shape}, which are not images")
    values = np.array(values, values.dtype.newbyteorder("="))
    return values[..., 0] if values.shape[2:] == (1,) else values
