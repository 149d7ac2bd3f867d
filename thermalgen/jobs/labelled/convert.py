"""Writing a thermal copy of a labelled dataset, one folder for each style."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from dataset_curation.errors import UserError
from dataset_curation.files import sha256_of, write_atomically
from dataset_curation.images.files import SUFFIXES, open_image, read_bytes
from dataset_curation.progress import progress_bar
from thermalgen.jobs.images import read_batches
from thermalgen.jobs.labelled.formats import read_labels
from thermalgen.jobs.labelled.inventory import Inventory
from thermalgen.jobs.overlap import ahead, behind
from thermalgen.jobs.pictures import Rendering, write_picture
from thermalgen.jobs.resuming import JOB, check_job, resumable
from thermalgen.jobs.translator import Translator
from thermalgen.ranks import Ranks

# By EXIF orientation, the turn that takes an upright image back to how its file stores it.
_STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
# Within a round, reading and writing overlap the model.
_BATCHES_A_ROUND = 4
_TEXT = frozenset(".txt .csv .tsv .json .jsonl .xml .yaml .yml .data .lst".split())


def take_inventory(dataset: Path, out: Path) -> Inventory:
    """Everything that can be wrong with the dataset is found here, before anything is written."""
    here, there = dataset.resolve(), out.resolve()
    if there.is_relative_to(here):
        raise UserError(f"the output {out} must lie outside the dataset {dataset}")
    inventory = Inventory.of(dataset)
    read_labels(inventory)
    return inventory


def folder_name(translator: Translator) -> str:
    style = translator.facts()["style"] or "unconditional"
    return style.replace(":", "-").replace(",", "+")


def convert(translator: Translator, inventory: Inventory, out: Path, ranks: Ranks) -> list[str]:
    """Make `out/STYLE`, which has that name only once it is whole. Returns what was unreadable."""
    name = folder_name(translator)
    final, work = out / name, out / f"{name}.partial"
    settings = ranks.on_main(partial(_settings, translator, inventory))
    if ranks.on_main(final.exists):
        if not (final / JOB).exists():
            raise UserError(f"{final} exists and is not an earlier output: choose a new folder")
        check_job(final, settings)
        return [
            f"{inventory.root / p} was unreadable when {final} was made"
            for p in _absent(inventory, final)
        ]

    unreadable: list[str] = []
    with ExitStack() as held:

        def start() -> list[Path]:
            held.enter_context(resumable(work, settings))
            return _absent(inventory, work)

        missing = ranks.on_main(start)
        total = len(inventory.photographs)
        size = translator.batch_size * _BATCHES_A_ROUND
        groups = [missing[at : at + size] for at in range(0, len(missing), size)]

        def translate(group: Sequence[Path]) -> None:
            paths = [inventory.root / path for path in group if path.suffix.lower() in SUFFIXES]
            unreadable.extend(
                f"{inventory.root / path} is in a format that is not translated"
                for path in group
                if path.suffix.lower() not in SUFFIXES
            )
            with behind(_write) as write:
                for images in ahead(read_batches(paths, translator.batch_size, unreadable.append)):
                    targets = [work / path.relative_to(inventory.root) for path in images]
                    made = translator(list(images.values()))
                    write(made, images, targets, [settings] * len(made))

        with progress_bar(name, total, done=total - len(missing), show=ranks.is_main) as bar:
            ranks.in_rounds(groups, translate, lambda n: bar.update(min(n * size, total - bar.n)))
        unreadable = sorted(reason for each in ranks.gather(unreadable) for reason in each)
        if len(unreadable) == total:
            raise UserError(f"no image could be read: {unreadable[0]}")

        bad = ranks.on_main(lambda: set(_absent(inventory, work)))
        others = [inventory.others[at : at + 256] for at in range(0, len(inventory.others), 256)]
        ranks.in_rounds(others, partial(_carry, inventory, work, final, bad))
        ranks.on_main(partial(_publish, work, final))
    return unreadable


def _settings(translator: Translator, inventory: Inventory) -> dict[str, Any]:
    """A photograph counts by its name, so that one which is mended does not spoil the rest."""
    stats = [
        (path, sha256_of(file) if path in inventory.rewrites else file.stat().st_size)
        for path in inventory.others
        for file in [inventory.root / path]
    ]
    listing = repr((inventory.photographs, stats)).encode(errors="backslashreplace")
    return translator.facts() | {"dataset": hashlib.sha256(listing).hexdigest()[:16]}


def _absent(inventory: Inventory, folder: Path) -> list[Path]:
    return [path for path in inventory.photographs if not (folder / path).exists()]


def _write(thermal: np.ndarray, source: Path, target: Path, facts: dict[str, Any]) -> None:
    """Three equal channels under the source's name, stored turned as the source is. Loaders differ
    on whether they obey EXIF, and this way the labels fit in any that fitted the source."""
    with open_image(read_bytes(source)) as original:
        orientation = original.getexif().get(ExifTags.Base.Orientation, 1)
    image = Image.fromarray(Rendering().pixels(thermal))
    if orientation in _STORED:
        image = image.transpose(_STORED[orientation])
    write_picture(image.convert("RGB"), target, facts, orientation if orientation in _STORED else 1)


def _carry(
    inventory: Inventory, work: Path, final: Path, bad: set[Path], paths: Sequence[Path]
) -> None:
    orphans = {file for path in bad for file in inventory.labels.get(path, {}).values()}
    for path in paths:
        source = inventory.root / path
        if path in orphans:
            continue
        if path.suffix.lower() in _TEXT:
            rewrite = inventory.rewrites.get(path)
            if (content := rewrite(bad) if rewrite else source.read_bytes()) is not None:
                write_atomically(work / path, _redirected(content, inventory.root, final))
        else:
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, work / path)


def _redirected(content: bytes, root: Path, final: Path) -> bytes:
    """An absolute path into the dataset would lead a loader back to the RGB images."""
    roots = b"|".join(re.escape(os.fsencode(each)) for each in (root.absolute(), root.resolve()))
    target = os.fsencode(final.absolute())
    return re.sub(rb"(?<![\w./-])(?:%b)(?=/)" % roots, lambda _: target, content)


def _publish(work: Path, final: Path) -> None:
    for leftover in list(work.rglob(".*.partial")):
        leftover.unlink()
    work.rename(final)
