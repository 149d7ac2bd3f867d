"""Video in and out. Every frame starts from the same noise, which limits flicker."""

import json
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.files import replacing
from dataset_curation.progress import progress_bar
from thermalgen.jobs.pictures import Rendering
from thermalgen.jobs.translator import Translator

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm"})
# Without this list, a playlist under a video's name could make FFmpeg open other files and URLs.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska", "protocol_whitelist": "file"}


def video_suffix(rendering: Rendering) -> str:
    """8 bits are H.264, which plays anywhere. 16 bits are lossless FFV1."""
    return ".mp4" if rendering.bits == 8 else ".mkv"


def is_marked_video(path: Path) -> bool:
    import av

    try:
        with av.open(str(path.absolute()), options=_CONTAINERS) as video:
            return any('"synthetic": true' in value for value in video.metadata.values())
    except av.FFmpegError:
        return False


def translate_video(
    translator: Translator, source: Path, target: Path, rendering: Rendering
) -> None:
    """Frames keep their size and times, and are turned upright. Sound is not copied."""
    import av

    try:
        with (
            av.open(str(source.absolute()), options=_CONTAINERS) as reader,
            replacing(target) as partial,
        ):
            if not reader.streams.video:
                raise UserError("has no video stream")
            with av.open(str(partial), "w", "mp4" if rendering.bits == 8 else "matroska") as writer:
                writer.metadata["comment"] = json.dumps(translator.facts())
                _copy(translator, reader, writer, rendering, source.name)
    except av.FFmpegError as error:
        raise UserError(f"cannot be read as a video: {error.strerror}") from None


def _copy(
    translator: Translator, reader: Any, writer: Any, rendering: Rendering, name: str
) -> None:
    import av

    source, stream = reader.streams.video[0], None
    rate = source.guessed_rate or Fraction(25)
    layout = "rgb24" if rendering.palette else "gray" if rendering.bits == 8 else "gray16le"
    with progress_bar(name, source.frames or None, unit="frame") as bar:
        for time, thermal in _translated(translator, reader.decode(source), rate):
            if stream is None:
                stream = writer.add_stream("libx264" if rendering.bits == 8 else "ffv1", rate)
                stream.height, stream.width = thermal.shape
                stream.codec_context.time_base = source.time_base
                if rendering.bits == 8:
                    # Subsampled colour, which players expect, needs even sides.
                    odd = any(side % 2 for side in thermal.shape)
                    stream.pix_fmt, stream.options = "yuv444p" if odd else "yuv420p", {"crf": "14"}
                else:
                    stream.pix_fmt = layout
            pixels = rendering.pixels(thermal)
            if layout == "gray":  # By way of RGB, FFmpeg maps the levels to the video range.
                pixels = np.dstack([pixels] * 3)
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(pixels), "rgb24" if pixels.ndim == 3 else layout
            )
            frame.pts, frame.time_base = round(time / source.time_base), source.time_base
            writer.mux(stream.encode(frame))
            bar.update()
    if stream is None:
        raise UserError("has no frames")
    writer.mux(stream.encode())


def _translated(
    translator: Translator, frames: Iterator[Any], rate: Fraction
) -> Iterator[tuple[Fraction, np.ndarray]]:
    pipe, first, latest = translator.pipe, None, -1 / rate
    while batch := list(islice(frames, 1 if translator.tile else translator.batch_size)):
        first = first or batch[0]
        same = {"width": first.width, "height": first.height, "format": "rgb24"}
        images = [np.rot90(frame.to_ndarray(**same), first.rotation // 90) for frame in batch]
        size = pipe.working_size(*images[0].shape[:2], tile=translator.tile)
        noise = pipe.noise(translator.seed, "video", *size).expand(len(batch), -1, -1, -1)
        for frame, thermal in zip(batch, translator(images, noise), strict=True):
            # Some containers give no times, or give them out of order.
            known = frame.pts is not None and first.pts is not None
            time = (frame.pts - first.pts) * frame.time_base if known else latest
            latest = time if time > latest else latest + 1 / rate
            yield latest, thermal
