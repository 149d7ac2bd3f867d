"""Writing what a landmarker found: JSON, CSV and overlays, each a frame at a time."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dataset_curation.files import replacing, write_atomically
from dataset_curation.images.drawing import as_picture, with_points
from dataset_curation.images.geometry import moved, scaling
from dataset_curation.images.rgb import encode_rgb
from dataset_curation.tables import writing_table
from tfake.face import Face
from tfake.frames import brightness
from tfake.jobs.finding import Seen

_MIN_SIDE = 480
# A point is drawn in orange where its uncertainty exceeds this share of the face.
_UNSURE = 0.08


def write_landmarks(
    seen: Iterable[Seen], points: int, out: Path, overlays: bool
) -> tuple[int, int]:
    """Returns the numbers of frames and of faces."""
    per_point = [f"{column}{n}" for n in range(points) for column in ("x", "y", "sd")]
    columns = ["file", "frame", "face", "doubt", "left", "top", "right", "bottom", *per_point]
    frames = faces = 0
    with (
        replacing(out / "landmarks.json") as partial,
        partial.open("w") as stream,
        writing_table(out / "landmarks.csv", columns) as add_row,
    ):
        stream.write("[")
        for each in _drawn(seen, out / "overlays") if overlays else seen:
            described = [_describe(face, number) for number, face in enumerate(each.faces)]
            entry = {"file": each.name, "frame": each.number, "faces": described}
            stream.write(f"{',' if frames else ''}\n{json.dumps(entry)}")
            for face in described:
                cells = np.c_[face["points"], face["uncertainty"]].flatten().tolist()
                add_row([each.name, each.number, face["face"], face["doubt"], *face["box"], *cells])
            frames, faces = frames + 1, faces + len(described)
        stream.write("\n]\n")
    return frames, faces


def overlay(seen: Seen) -> np.ndarray:
    """The frame as the network saw it, enlarged if it is small, with each face's points."""
    picture = as_picture(brightness(seen.frame))
    zoom = -(-_MIN_SIDE // max(picture.shape))
    picture = cv2.resize(picture, None, fx=zoom, fy=zoom)
    for face in seen.faces:
        points, unsure = moved(face.points, scaling(zoom)), face.uncertainty > _UNSURE * face.extent
        picture = with_points(picture, points, unsure)
    return picture


def _describe(face: Face, number: int) -> dict[str, Any]:
    return {
        "face": number if face.track is None else face.track,
        "doubt": float(f"{face.doubt:.4g}"),
        "box": [round(edge, 2) for edge in face.box],
        "points": face.points.astype(float).round(2).tolist(),
        "uncertainty": face.uncertainty.astype(float).round(2).tolist(),
    }


def _drawn(seen: Iterable[Seen], folder: Path) -> Iterator[Seen]:
    """Pass the frames on, writing a PNG for each image and a video for each sequence."""
    for name, frames in groupby(seen, key=lambda each: each.name):
        first = next(frames)
        if first.in_sequence:
            yield from _filmed(chain([first], frames), folder / f"{name}.mp4")  # noqa: B031
        else:
            write_atomically(folder / f"{name}.png", encode_rgb(overlay(first), lossy=False)[1])
            yield first


def _filmed(frames: Iterable[Seen], path: Path) -> Iterator[Seen]:
    import av

    with replacing(path) as partial, av.open(str(partial), "w", "mp4") as video:
        stream = video.add_stream("libx264", 25, options={"crf": "20", "preset": "veryfast"})
        for each in frames:
            picture = overlay(each)
            if not each.number:  # Subsampled colour needs even sides.
                stream.height, stream.width = (side + side % 2 for side in picture.shape[:2])
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            yield each
        video.mux(stream.encode())
