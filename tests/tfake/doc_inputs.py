"""Simulated stand-ins for the inputs that the pages on faces, landmarks and rooms name."""

import numpy as np
import tifffile

from dataset_curation.tables import write_rows
from tests.support import read_csv, write_charlotte
from tfake.ambient import align
from tfake.demo.files import write_faces, write_textures
from tfake.demo.portraits import draw_portrait
from tfake.demo.rooms import RoomResponse

RESPONSE = RoomResponse.of_table_5()


def write_doc_inputs(folder):
    data = folder / "data"
    write_faces(data / "dataset_100", None, range(30))
    write_textures(data / "dtd", 12)
    write_faces(None, data / "real-thermal-faces", range(100, 108), labelled=False)
    write_charlotte(data / "CHARLOTTE", 40)
    _write_predictions(data / "CHARLOTTE/S1.csv", data / "other-tool.csv")
    _write_frames(folder / "frames")
    write_study(folder / "study", people=4)


def write_study(folder, people):
    """Aligned faces on 0: a `gallery` from one room, and `probe` and `others` from several.

    Two of the people in `probe` are strangers.
    """
    rows, random = [], np.random.default_rng(0)
    sets = {
        "gallery": (range(people), [23.5] * 3),
        "probe": (range(people + 2), [21, 26]),
        "others": (range(20, 24), [21, 23, 26]),
    }
    for name, (who, rooms) in sets.items():
        for person in who:
            level = RESPONSE.person(np.random.default_rng(person))
            (folder / name / f"p{person}").mkdir(parents=True)
            for number, room in enumerate(rooms):
                parts = level + RESPONSE.slope * (room - 23.5)
                celsius, points = draw_sitting(person, room, parts, 128, random.integers(999))
                file = f"{name}/p{person}/{number}.npy"
                np.save(folder / file, np.nan_to_num(align(celsius, points)))
                rows.append({"file": file, "Ambient Temp (°C)": room})
    write_rows(folder / "rooms.csv", rows)


def draw_sitting(person, room, parts, size, seed):
    """A frame in degrees, and the face's points."""
    random = np.random.default_rng([person, seed])
    portrait = draw_portrait(person, random, size, turn=6)
    return portrait.celsius(parts, room, random), portrait.points


def _write_frames(folder):
    folder.mkdir(parents=True)
    for person in range(3):
        celsius, _ = draw_sitting(person, 22.0, RESPONSE.mean, 192, 0)
        tifffile.imwrite(folder / f"visitor-{person}.tiff", celsius)


def _write_predictions(labels, path):
    """The frontal faces' iBUG points, a pixel off."""
    columns = [f"{axis}{number}" for number in range(68) for axis in "xy"]
    rows = [
        {"file": f"{row['ID']}~1.png"} | {column: float(row[column]) + 1 for column in columns}
        for row in read_csv(labels)
        if row["x72"]
    ]
    write_rows(path, rows)
