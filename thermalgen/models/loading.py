"""Opening a generator, whichever form it is stored in."""

from pathlib import Path

from thermalgen.models.generator import Generator
from thermalgen.models.published import is_published, load_published
from thermalgen.models.storage import find_model


def load_generator(name: str | Path) -> Generator:
    """`name` is a folder, a training run or a Hub id, in our format or the authors'."""
    folder = find_model(name)
    return load_published(folder) if is_published(folder) else Generator.load(folder)
