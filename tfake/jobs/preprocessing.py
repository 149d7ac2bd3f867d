"""Filtering thermal files for a landmarker that knows only RGB."""

from pathlib import Path

from dataset_curation.errors import UserError
from dataset_curation.files import write_atomically
from dataset_curation.images.rgb import encode_rgb
from dataset_curation.images.thermal import Calibration, read_thermal
from dataset_curation.progress import progress_bar
from tfake.evaluation.preprocessing import rgb_stack
from tfake.inputs import distinct_stems


def preprocess_files(inputs: dict[str, Path], calibration: Calibration, out: Path) -> list[str]:
    """Write each image's `STEM~1.png` to `STEM~4.png`. Returns the faults of those that failed."""
    unreadable = []
    with progress_bar("Filtering", len(inputs)) as bar:
        for stem, path in distinct_stems(inputs).items():
            bar.update()
            try:
                pictures = rgb_stack(read_thermal(path, calibration))
            except UserError as error:
                unreadable.append(str(error))
                continue
            for number, picture in enumerate(pictures, 1):
                write_atomically(out / f"{stem}~{number}.png", encode_rgb(picture, lossy=False)[1])
    if len(unreadable) == len(inputs):
        raise UserError(unreadable[0])
    return unreadable
