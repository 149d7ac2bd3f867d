"""Translating image files into a folder of thermal PNGs."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from dataset_curation.errors import UserError
from dataset_curation.files import replacing
from dataset_curation.images.files import list_images, open_image, read_bytes
from dataset_curation.images.rgb import decode_rgb
from dataset_curation.progress import progress_bar
from thermalgen.pipeline import Sampling, ThermalGenPipeline

# The PNG text entry that marks a file as generated, and says how.
MARK = "thermalgen"


@dataclass(frozen=True)
class Sampled:
    written: list[Path]
    # Each input that could not be read, with the reason.
    unreadable: list[str]


def plan_outputs(source: Path, out: Path) -> dict[Path, Path]:
    """Each input's output. Only files that this command wrote before may be replaced."""
    if not source.exists():
        raise UserError(f"no file or folder {source}")
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, not a folder")
    if source.is_dir():
        if source.resolve() == out.resolve():
            raise UserError(f"the output folder must differ from the input folder {source}")
        inside = out.resolve().is_relative_to(source.resolve())
        found = list_images(source)
        inputs = [p for p in found if not (inside and p.resolve().is_relative_to(out.resolve()))]
        names = [path.relative_to(source) for path in inputs]
    else:
        inputs, names = [source], [Path(source.name)]
    if not inputs:
        raise UserError(f"no images in {source}")
    # `a.jpg` and `a.png` become `a.jpg.png` and `a.png.png`.
    stems = Counter(str(name.with_suffix("")).casefold() for name in names)
    targets = [
        out
        / (
            f"{name}.png"
            if stems[str(name.with_suffix("")).casefold()] > 1
            else name.with_suffix(".png")
        )
        for name in names
    ]
    for target, count in Counter(targets).items():
        if count > 1:
            raise UserError(f"{count} inputs would be written to {target}: rename one")
    for path, target in zip(inputs, targets, strict=True):
        if target.exists() and (target.samefile(path) or not _is_ours(target)):
            raise UserError(f"{target} exists and is not an earlier output: choose a new folder")
    return dict(zip(inputs, targets, strict=True))


def sample_files(
    pipe: ThermalGenPipeline,
    outputs: dict[Path, Path],
    sampling: Sampling,
    seed: int,
    batch_size: int,
) -> Sampled:
    sampling = pipe.resolve(sampling)
    text = PngInfo()
    facts = {"synthetic": True, "unit": "relative intensity", **asdict(sampling), "seed": seed}
    text.add_text(MARK, json.dumps(facts))

    def read(path: Path) -> np.ndarray | str:
        try:
            return decode_rgb(read_bytes(path))
        except UserError as error:
            return f"{path} {error}"

    def write(path: Path, image: Image.Image) -> Path:
        with replacing(outputs[path]) as partial:
            image.save(partial, "PNG", pnginfo=text, compress_level=3)
        return outputs[path]

    result, paths = Sampled([], []), list(outputs)
    with ThreadPoolExecutor(4) as pool, progress_bar("Sampling", len(paths)) as bar:
        for start in range(0, len(paths), batch_size):
            batch = paths[start : start + batch_size]
            images = dict(zip(batch, pool.map(read, batch), strict=True))
            result.unreadable.extend(each for each in images.values() if isinstance(each, str))
            readable = {path: each for path, each in images.items() if not isinstance(each, str)}
            if readable:
                generated = pipe(
                    list(readable.values()),
                    style=sampling.style,
                    guidance_scale=sampling.guidance,
                    num_inference_steps=sampling.steps,
                    solver=sampling.solver,
                    generator=torch.Generator().manual_seed(seed),
                    batch_size=batch_size,
                )
                result.written.extend(pool.map(write, readable, generated.images))
            bar.update(len(batch))
    if not result.written:
        raise UserError(f"no image could be read: {result.unreadable[0]}")
    return result


def _is_ours(path: Path) -> bool:
    try:
        with open_image(read_bytes(path)) as image:
            return MARK in image.info
    except UserError:
        return False
