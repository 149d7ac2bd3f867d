"""Model-labelled dense points for RGB faces, from MediaPipe's face landmarker."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from dataset_curation.errors import UserError
from dataset_curation.files import replacing
from dataset_curation.progress import progress_bar
from thermalgen.data.inputs import as_rgb


def label_densely(inputs: dict[str, Path], model: Path, out: Path) -> list[str]:
    """Write an `.npz` of (478, 2) fractions by file name. Returns the images left without any."""
    if out.suffix != ".npz" or out.exists():
        raise UserError(f"{out} must be a new file that ends in .npz")
    if not find_spec("mediapipe"):
        raise UserError("MediaPipe is not installed: install thermalgen's `mediapipe` extra")
    import mediapipe

    vision = mediapipe.tasks.vision
    base = mediapipe.tasks.BaseOptions(model_asset_buffer=model.read_bytes())
    try:
        landmarker = vision.FaceLandmarker.create_from_options(vision.FaceLandmarkerOptions(base))
    except (RuntimeError, ValueError) as error:
        raise UserError(f"{model} is not MediaPipe's face_landmarker.task: {error}") from None
    labels, missed = {}, []
    with landmarker, progress_bar("Labelling", len(inputs)) as bar:
        for name, path in inputs.items():
            bar.update()
            try:
                image = mediapipe.Image(mediapipe.ImageFormat.SRGB, np.array(as_rgb(path)))
            except UserError as error:
                missed.append(str(error))
                continue
            if faces := landmarker.detect(image).face_landmarks:
                labels[name] = np.array([(point.x, point.y) for point in faces[0]], np.float32)
            else:
                missed.append(f"{path} shows no face")
    if not labels:
        raise UserError(f"no image was labelled: {missed[0]}")
    with replacing(out) as partial, partial.open("wb") as file:
        np.savez(file, **labels)  # type: ignore[arg-type]
    return missed
