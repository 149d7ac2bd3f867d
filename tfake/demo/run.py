"""The demo's steps, each of which is the code behind a command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from dataset_curation.addition import Target
from dataset_curation.curate import curate_listing
from dataset_curation.faces.curate import curate_faces
from dataset_curation.faces.layouts import FACE_CALIBRATION
from dataset_curation.files import replacing
from dataset_curation.images.thermal import FACE_WINDOW, Calibration
from dataset_curation.preparation import Preparation
from dataset_curation.shards.faces import Faces
from dataset_curation.sources.pairs import list_pairs
from tfake.ambient.metadata import Metadata
from tfake.ambient.rooms import Rooms
from tfake.ambient.shifts import Maximin
from tfake.demo.files import write_faces, write_textures, write_visits
from tfake.evaluation.landmarks import Protocol, score_landmarks
from tfake.evaluation.placing import close_up
from tfake.evaluation.results import write_landmark_results
from tfake.inputs import list_inputs
from tfake.jobs.finding import see_all
from tfake.jobs.synthesis import ByGenerator, ByThermalizer, synthesize
from tfake.jobs.temperatures import write_temperatures
from tfake.landmarker import Landmarker
from tfake.tasks.catalogue import run_task
from thermalgen.demo.run import demo_folder
from thermalgen.evaluation.sheets import draw_sheet
from thermalgen.sampler import Sampling
from thermalgen.tasks.catalogue import run_task as run_generator_task

_SIZES = 160, 16, 24
_COLUMNS = {
    "portraits": "RGB",
    "thermalized": "thermalizer",
    "generated": "generator",
    "camera": "unseen camera",
}


def run_demo(out: Path, overrides: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Return the rows of `scores.csv`. `overrides` apply to every recipe."""
    data, raw = out / "data", out / "portraits"
    with demo_folder(out, raw.name):
        print("1/6 Curating simulated faces, pairs and textures", flush=True)
        _curate(raw, data)
        common = ["demo", f"data={data}", *overrides]
        print("2/6 Training the thermalizer", flush=True)
        thermalizer = run_task(
            "thermalizer", [*common, f"out={out / 'thermalizer'}", "pairs=[lab]"]
        )
        print("3/6 Training a ThermalGen model on the same pairs", flush=True)
        generator = run_generator_task(
            "sit", [*common, f"out={out / 'sit'}", "steps=400", *overrides]
        )
        print("4/6 Synthesizing thermal faces with both", flush=True)
        synthesize(ByThermalizer(thermalizer), data, "portraits", data, "thermalized", map)
        synthesize(
            ByGenerator(generator, Sampling("lab", steps=4)),
            data,
            "portraits",
            data,
            "generated",
            map,
        )
        print("5/6 Training the landmarker on RGB and both kinds of synthetic faces", flush=True)
        landmarker = Landmarker.from_pretrained(
            run_task("landmarker", [*common, f"out={out / 'landmarker'}"])
        )

        print("6/6 Scoring unseen faces, and reading one person's temperatures", flush=True)
        scored = score_landmarks(data, landmarker, None, Protocol())
        write_landmark_results(scored, out / "scores")
        _draw(landmarker, data, out / "sheet.png")
        table = write_visits(raw / "visits")
        inputs = list_inputs(raw / "visits", table)
        seen = see_all(landmarker, inputs, Calibration(unit="celsius"), [])
        rooms = Rooms(metadata=Metadata(table))
        write_temperatures(seen, inputs, rooms, Maximin(24), out / "temperatures")
        return scored.table()


def _curate(raw: Path, data: Path) -> None:
    """The `camera` images are of the test faces, and no model learns from any of them."""
    people = range(sum(_SIZES))
    write_faces(raw / "rgb", None, people)
    write_faces(None, raw / "camera", people[-_SIZES[2] :])
    write_faces(raw / "lab-rgb", raw / "lab-thermal", range(1000, 1120), labelled=False)
    write_textures(raw / "textures", 30)
    curate_faces("rgb", raw / "rgb", Target(data, "portraits"), map, sizes=_SIZES)
    curate_faces(
        "thermal",
        raw / "camera",
        Target(data, "camera"),
        map,
        split="test",
        calibration=FACE_CALIBRATION,
    )
    curate_faces("textures", raw / "textures", Target(data, "textures"), map, sizes=(18, 4, 8))
    pairs = list_pairs(raw / "lab-rgb", raw / "lab-thermal", "train")
    curate_listing(
        pairs,
        Target(data, "lab", window=FACE_WINDOW),
        Preparation(calibration=FACE_CALIBRATION),
        map,
    )


def _draw(landmarker: Landmarker, data: Path, path: Path) -> None:
    rows: list[Any] = [("simulated", {}) for _ in range(4)]
    for style, title in _COLUMNS.items():
        for (_, cells), face in zip(rows, Faces(data, style, "test"), strict=False):
            cells[title] = torch.from_numpy(close_up(face.image, face.points[70], None))
            if style == "camera":
                found = next(iter(landmarker(face.image)), None)
                cells["landmarks found"] = torch.from_numpy(
                    close_up(face.image, face.points[70], found)
                )
    with replacing(path) as partial:
        draw_sheet(rows).save(partial, "PNG")
