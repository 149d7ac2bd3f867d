"""A simulated study like the chapter's: a gallery from one room, and probes from any."""

from collections.abc import Callable

import numpy as np

from tfake.ambient.alignment import align
from tfake.ambient.collection import Collection
from tfake.demo.portraits import draw_portrait
from tfake.demo.rooms import RoomResponse

_TURN = 10.0
# The landmarks' error in pixels, for faces about 55 across: what all share, and each one's own.
_SHARED_ERROR, _OWN_ERROR = 0.5, 1.0


def simulate_study(
    response: RoomResponse, seed: int, people: int = 50
) -> tuple[Collection, Collection, Collection]:
    """The gallery, with six images from two sittings of each person in the middle room; the
    probes, from four more sittings in random rooms; and other people in six rooms, to fit on."""
    random = np.random.default_rng(seed)
    numbers = random.integers(1 << 62, size=people + people // 2).tolist()
    levels = {number: response.person(random) for number in numbers}

    def sittings(who: list[int], rooms: Callable[[], np.ndarray], images: int) -> Collection:
        faces, subjects, ambient = [], [], []
        for person in who:
            for room in rooms().tolist():
                parts = response.sitting(levels[person], room, random)
                for _ in range(images):
                    portrait = draw_portrait(person, random, turn=_TURN)
                    error = random.normal(0, _SHARED_ERROR, 2) + random.normal(
                        0, _OWN_ERROR, (70, 2)
                    )
                    faces.append(
                        align(portrait.celsius(parts, room, random), portrait.points + error)
                    )
                    subjects.append(f"person {numbers.index(person)}")
                    ambient.append(room)
        names = [f"{subject}/{n}" for n, subject in enumerate(subjects)]
        return Collection(
            names,
            np.stack(faces),
            "celsius",
            subjects,
            np.array(ambient),
            ["simulated"] * len(faces),
        )

    known, others = numbers[:people], numbers[people:]
    return (
        sittings(known, lambda: np.mean(response.rooms) + random.uniform(-0.3, 0.3, 2), 3),
        sittings(known, lambda: random.uniform(*response.rooms, 4), 1),
        sittings(others, lambda: np.linspace(*response.rooms, 6), 1),
    )
