"""Translating image and video files into a folder."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from dataset_curation.errors import UserError
from dataset_curation.images.files import SUFFIXES, list_images, read_bytes
from dataset_curation.images.geometry import resize
from dataset_curation.images.rgb import decode_rgb
from dataset_curation.images.video import VIDEO_SUFFIXES
from dataset_curation.progress import progress_bar
from thermalgen.evaluation.sheets import draw_sheet
from thermalgen.jobs.overlap import ahead, behind
from thermalgen.jobs.pictures import Rendering, is_marked, write_picture
from thermalgen.jobs.translator import Translator
from thermalgen.jobs.video import is_marked_video, translate_video, video_suffix

SHEET_SCALES = (1.0, 2.0, 4.0, 8.0)
_BATCH_PIXELS = 64_000_000


@dataclass(frozen=True)
class Wanted:
    """More than one sample adds their mean and spread. `sheet` names styles to lay out instead."""

    rendering: Rendering = Rendering()
    samples: int = 1
    sheet: Sequence[str] = ()

    def endings(self, source: Path) -> list[str]:
        if source.suffix.lower() in VIDEO_SUFFIXES:
            if self.sheet or self.samples > 1:
                raise UserError(f"--samples and --sheet are for images, and {source} is a video")
            return [video_suffix(self.rendering)]
        if self.sheet:
            return [".sheet.png"]
        others = [f".sample{number}.png" for number in range(2, self.samples + 1)]
        return [".png", *others, *([".mean.png", ".spread.png"] if others else [])]


@dataclass
class Sampled:
    written: int = 0
    # Each input that could not be read, with the reason.
    unreadable: list[str] = field(default_factory=list)


def plan_outputs(source: Path, out: Path, wanted: Wanted = Wanted()) -> dict[Path, list[Path]]:
    """Each input's outputs. Only files that this command wrote before may be replaced."""
    if not source.exists():
        raise UserError(f"no file or folder {source}")
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, not a folder")
    names = {source: Path(source.name)}
    if source.is_dir():
        if source.resolve() == out.resolve():
            raise UserError(f"the output folder must differ from the input folder {source}")
        inside = out.resolve().is_relative_to(source.resolve())
        names = {
            path: path.relative_to(source)
            for path in list_images(source, SUFFIXES | VIDEO_SUFFIXES)
            if not (inside and path.resolve().is_relative_to(out.resolve()))
        }
    if not names:
        raise UserError(f"no images or videos in {source}")
    # `a.jpg` and `a.png` become `a.jpg.png` and `a.png.png`.
    stems = Counter(str(name.with_suffix("")).casefold() for name in names.values())
    outputs = {}
    for path, name in names.items():
        base = name if stems[str(name.with_suffix("")).casefold()] > 1 else name.with_suffix("")
        outputs[path] = [out / f"{base}{ending}" for ending in wanted.endings(path)]
    for target, count in Counter(each for targets in outputs.values() for each in targets).items():
        if count > 1:
            raise UserError(f"{count} inputs would be written to {target}: rename one")
    for path, targets in outputs.items():
        ours = is_marked_video if path.suffix.lower() in VIDEO_SUFFIXES else is_marked
        for target in targets:
            if target.exists() and (target.samefile(path) or not ours(target)):
                raise UserError(
                    f"{target} exists and is not an earlier output: choose a new folder"
                )
    return outputs


def sample_files(
    translator: Translator,
    outputs: Mapping[Path, Sequence[Path]],
    wanted: Wanted = Wanted(),
) -> Sampled:
    result = Sampled()
    videos = [path for path in outputs if path.suffix.lower() in VIDEO_SUFFIXES]
    stills = [path for path in outputs if path.suffix.lower() not in VIDEO_SUFFIXES]
    make = _sheets if wanted.sheet else _samples
    batches = ahead(read_batches(stills, translator.batch_size, result.unreadable.append))
    with behind(write_picture) as write, progress_bar("Sampling", len(stills)) as bar:
        for images in batches:
            for number, pictures, facts in make(translator, list(images.values()), wanted):
                write(pictures, [outputs[path][number] for path in images], [facts] * len(images))
            result.written += len(images)
            bar.update(result.written + len(result.unreadable) - bar.n)
    for path in videos:
        try:
            translate_video(translator, path, outputs[path][0], wanted.rendering)
            result.written += 1
        except UserError as error:
            result.unreadable.append(f"{path} {error}")
    if not result.written:
        raise UserError(f"no image could be read: {result.unreadable[0]}")
    return result


def read_batches(
    paths: Sequence[Path], size: int, unreadable: Callable[[str], Any]
) -> Iterator[dict[Path, np.ndarray]]:
    """Batches of the readable images, cut short where large ones would fill the memory."""

    def read(path: Path) -> np.ndarray | str:
        try:
            return decode_rgb(read_bytes(path))
        except UserError as error:
            return f"{path} {error}"

    batch: dict[Path, np.ndarray] = {}
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(paths), 4):
            group = paths[start : start + 4]
            for path, image in zip(group, pool.map(read, group), strict=True):
                if isinstance(image, str):
                    unreadable(image)
                    continue
                batch[path] = image
                if (
                    len(batch) == size
                    or sum(each.size for each in batch.values()) > 3 * _BATCH_PIXELS
                ):
                    yield batch
                    batch = {}
    if batch:
        yield batch


Made = Iterator[tuple[int, list[Image.Image], dict[str, Any]]]


def _samples(translator: Translator, images: list[np.ndarray], wanted: Wanted) -> Made:
    """Sample `n` is what seed `seed + n` gives by itself."""

    def pictures(arrays: Sequence[np.ndarray]) -> list[Image.Image]:
        return [Image.fromarray(wanted.rendering.pixels(array)) for array in arrays]

    count = wanted.samples
    sums, squares = ([np.zeros(image.shape[:2]) for image in images if count > 1] for _ in range(2))
    for number in range(count):
        seeded = replace(translator, seed=translator.seed + number)
        made = seeded(images)
        yield number, pictures(made), seeded.facts()
        for total, square, array in zip(sums, squares, made, strict=False):
            total += array
            square += np.square(array, dtype=float)
    if count > 1:
        facts, means = translator.facts() | {"samples": count}, [total / count for total in sums]
        yield count, pictures(means), facts | {"statistic": "mean"}
        # A deviation is at most half the range, so doubled it uses all of the levels.
        spreads = [
            2 * np.sqrt((s / count - m**2).clip(0)) for s, m in zip(squares, means, strict=True)
        ]
        yield count + 1, pictures(spreads), facts | {"statistic": "2 x standard deviation"}


def _sheets(translator: Translator, images: list[np.ndarray], wanted: Wanted) -> Made:
    side = translator.pipe.model.size
    rows: list[list[Any]] = [[] for _ in images]
    scales = [s for s in SHEET_SCALES if s <= (translator.pipe.model.max_guidance or s)]
    for style in wanted.sheet:
        cells = [{"RGB": torch.from_numpy(resize(image, side, side))} for image in images]
        for scale in scales:
            for row, thermal in zip(cells, translator.in_style(style, scale)(images), strict=True):
                pixels = replace(wanted.rendering, bits=8).pixels(resize(thermal, side, side))
                row[f"guidance {scale:g}"] = torch.from_numpy(pixels.copy())
        for sheet, row in zip(rows, cells, strict=True):
            sheet.append((style, row))
    facts = translator.facts() | {"style": list(wanted.sheet), "guidance": scales}
    yield 0, [draw_sheet(sheet) for sheet in rows], facts
