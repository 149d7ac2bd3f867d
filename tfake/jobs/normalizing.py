"""Normalized faces as files."""

from pathlib import Path

import numpy as np

from dataset_curation.files import write_atomically
from dataset_curation.images.thermal import ThermalImage
from dataset_curation.tables import read_table, write_rows
from tfake.ambient.collection import Collection
from tfake.ambient.normalizer import Normalizer
from tfake.inputs import distinct_stems


def write_normalized(
    before: Collection, after: Collection, normalizer: Normalizer, out: Path
) -> None:
    """`faces.csv` serves as the metadata of `faces/`. An earlier call's faces are removed, since
    they may be of another room and would look no different."""
    stems = distinct_stems({name: Path(name) for name in before.names})
    table = out / "faces.csv"
    rows = []
    earlier = {row.text("file") for row in read_table(table).rows} if table.exists() else set()
    for n, stem in enumerate(stems):
        file = f"faces/{stem}.tif"
        write_atomically(
            out / file, ThermalImage(after.faces[n].astype(np.float32), "counts").encode()[1]
        )
        subject = {"subject": before.subjects[n]} if before.subjects[n] else {}
        source = {
            "source": before.names[n],
            "source_ambient": before.ambient[n],
            "source_ambient_from": before.sources[n],
        }
        rows.append(
            {"file": file, **subject, "unit": after.unit, "ambient": after.ambient[n], **source}
        )
    stale = earlier - {row["file"] for row in rows}
    for path in list((out / "faces").rglob("*.tif")):
        if path.relative_to(out).as_posix() in stale:
            path.unlink()
    normalizer.save(out / "normalizer.safetensors")
    write_rows(table, rows)
