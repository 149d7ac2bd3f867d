"""Simulated faces and textures as files, in the layouts that users' own come in."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from dataset_curation.tables import write_rows
from tfake.demo.portraits import draw_portrait
from tfake.demo.rooms import RoomResponse
from tfake.regions import to_scale


def write_faces(
    rgb: Path | None,
    thermal: Path | None,
    people: Iterable[int],
    labelled: bool = True,
    size: int = 128,
) -> None:
    """RGB portraits, and the same in a random room as 16-bit images of 20 to 40 °C."""
    response = RoomResponse.of_table_5()
    for person in people:
        random = np.random.default_rng(person)
        portrait, room = draw_portrait(person, random, size), random.uniform(*response.rooms)
        celsius = portrait.celsius(
            response.sitting(response.person(random), room, random), room, random
        )
        levels = (to_scale(celsius).clip(0, 1) * 65535).round().astype(np.uint16)
        for folder, image in ((rgb, portrait.rgb), (thermal, levels)):
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(folder / f"{person:06d}.png")
            if folder and labelled:
                Image.fromarray(portrait.mask).save(folder / f"{person:06d}_seg.png")
                np.savetxt(folder / f"{person:06d}_ldmks.txt", portrait.points, "%.3f")


def write_textures(folder: Path, count: int) -> None:
    """Coloured noise of several grains, as clouds or as stripes."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        random = np.random.default_rng(number)
        cells = random.integers(0, 256, (*random.integers(2, 40, 2), 3), np.uint8)
        method = (cv2.INTER_NEAREST, cv2.INTER_CUBIC)[number % 2]
        Image.fromarray(cv2.resize(cells, (160, 160), interpolation=method)).save(
            folder / f"{number:03d}.png"
        )


def write_visits(folder: Path, person: int = 5000) -> Path:
    """One person in six rooms, as arrays of degrees. Returns the table of those rooms."""
    response, random = RoomResponse.of_table_5(), np.random.default_rng(person)
    level, rows = response.person(random), []
    folder.mkdir(parents=True, exist_ok=True)
    for number, room in enumerate(np.linspace(*response.rooms, 6).tolist(), 1):
        portrait = draw_portrait(person, random, size=192, turn=10)
        np.save(
            folder / f"visit-{number}.npy",
            portrait.celsius(response.sitting(level, room, random), room, random),
        )
        rows.append({"file": f"visit-{number}.npy", "ambient": room})
    write_rows(folder / "rooms.csv", rows)
    return folder / "rooms.csv"
