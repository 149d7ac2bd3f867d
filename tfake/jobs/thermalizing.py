"""Running a thermalizer over image files."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from dataset_curation.errors import UserError
from dataset_curation.faces.checks import decode_mask
from dataset_curation.faces.layouts import FACE_CALIBRATION
from dataset_curation.images.files import read_bytes
from dataset_curation.images.rgb import decode_rgb
from dataset_curation.progress import progress_bar
from tfake.inputs import distinct_stems
from tfake.models.thermalizer import Thermalizer
from thermalgen.jobs.pictures import Rendering, write_picture
from thermalgen.models.storage import weights_hash


def thermalize_files(
    model: Thermalizer,
    inputs: dict[str, Path],
    out: Path,
    conditions: Sequence[str],
    size: int | None,
) -> list[str]:
    """Write `CONDITION/STEM.png` for each image, and return the faults of those that failed."""
    chosen, unreadable = model.chosen(conditions), []
    facts = {"synthetic": True, "model": weights_hash(model)[:12], "unit": "simulated celsius"}
    facts |= FACE_CALIBRATION.model_dump(include={"scale", "offset"})
    with progress_bar("Thermalizing", len(inputs)) as bar:
        for stem, path in distinct_stems(inputs).items():
            bar.update()
            masked = path.with_name(f"{path.stem}_seg.png")
            try:
                mask = decode_mask(read_bytes(masked)) if masked.exists() else None
                (made,) = model.scaled([decode_rgb(read_bytes(path))], [mask], size)
            except UserError as error:
                unreadable.append(f"{path}{' or its mask' if masked.exists() else ''}: {error}")
                continue
            for condition in chosen:
                levels = Rendering(bits=16).pixels(made[model.conditions.index(condition)])
                write_picture(Image.fromarray(levels), out / condition / f"{stem}.png", facts)
    if len(unreadable) == len(inputs):
        raise UserError(unreadable[0])
    return unreadable
