"""Opening a video, and reading its frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.errors import UserError

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm"})
# Without this list, a playlist under a video's name could make FFmpeg open other files and URLs.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska", "protocol_whitelist": "file"}


@contextmanager
def reading_video(path: Path) -> Iterator[Any]:
    """PyAV's container. A fault of FFmpeg's inside the block is a `UserError`."""
    import av

    try:
        with av.open(str(path.absolute()), options=_CONTAINERS) as video:
            if not video.streams.video:
                raise UserError("has no video stream")
            yield video
    except av.FFmpegError as error:
        raise UserError(f"cannot be read as a video: {error.strerror}") from None


def upright_frames(video: Any, layout: str = "rgb24") -> Iterator[tuple[Any, np.ndarray]]:
    """Each of PyAV's frames with its pixels, which are upright and of the first frame's size."""
    first = None
    for frame in video.decode(video.streams.video[0]):
        first = first or frame
        pixels = frame.to_ndarray(width=first.width, height=first.height, format=layout)
        yield frame, np.rot90(pixels, first.rotation // 90)
