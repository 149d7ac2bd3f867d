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
from dataset_curation.images.video import reading_video, upright_frames
from dataset_curation.progress import progress_bar
from thermalgen.jobs.pictures import Rendering
from thermalgen.jobs.translator import Translator


def video_suffix(rendering: Rendering) -> str:
    """8 bits are H.264, which plays anywhere. 16 bits are lossless FFV1."""
    return ".mp4" if rendering.bits == 8 else ".mkv"


def is_marked_video(path: Path) -> bool:
    try:
        with reading_video(path) as video:
            return any('"synthetic": true' in value for value in video.metadata.values())
    except UserError:
        return False


def translate_video(
    translator: Translator, source: Path, target: Path, rendering: Rendering
) -> None:
    """Frames keep their size and times, and are turned upright. Sound is not copied."""
    import av

    with (
        reading_video(source) as reader,
        replacing(target) as partial,
        av.open(str(partial), "w", "mp4" if rendering.bits == 8 else "matroska") as writer,
    ):
        writer.metadata["comment"] = json.dumps(translator.facts())
        _copy(translator, reader, writer, rendering, source.name)


def _copy(
    translator: Translator, reader: Any, writer: Any, rendering: Rendering, name: str
) -> None:
    import av

    source, stream = reader.streams.video[0], None
    rate = source.guessed_rate or Fraction(25)
    layout = "rgb24" if rendering.palette else "gray" if rendering.bits == 8 else "gray16le"
    with progress_bar(name, source.frames or None, unit="frame") as bar:
        for time, thermal in _translated(translator, upright_frames(reader), rate):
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
    translator: Translator, frames: Iterator[tuple[Any, np.ndarray]], rate: Fraction
) -> Iterator[tuple[Fraction, np.ndarray]]:
    pipe, first, latest = translator.pipe, None, -1 / rate
    while batch := list(islice(frames, 1 if translator.tile else translator.batch_size)):
        first, images = first or batch[0][0], [pixels for _, pixels in batch]
        size = pipe.working_size(*images[0].shape[:2], tile=translator.tile)
        noise = pipe.noise(translator.seed, "video", *size).expand(len(batch), -1, -1, -1)
        for (frame, _), thermal in zip(batch, translator(images, noise), strict=True):
            # Some containers give no times, or give them out of order.
            known = frame.pts is not None and first.pts is not None
            time = (frame.pts - first.pts) * frame.time_base if known else latest
            latest = time if time > latest else latest + 1 / rate
            yield latest, thermal
