"""Generated files and untrained models, which cost what real ones do and need no download."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import rasterio

from benchmarks.timing import Size
from dataset_curation.addition import Target
from dataset_curation.curate import curate_pairs
from dataset_curation.faces.curate import curate_faces
from dataset_curation.faces.layouts import FACE_CALIBRATION
from dataset_curation.splits import Split
from tfake.demo.files import write_faces, write_textures
from thermalgen.demo.scenes import write_scenes

MAP_SIDES = 2000, 20_000


def curated_pairs(folder: Path, count: int, split: Split = "train") -> Path:
    write_pairs(folder / "raw", count)
    curate_pairs(folder / "raw/rgb", folder / "raw/thermal", "day", folder / "data", split, map)
    return folder / "data"


def simulated_scenes(folder: Path) -> Path:
    """The demo's, which unlike the other inputs have something to learn."""
    splits: dict[Split, int] = {"train": 200, "test": 32}
    for seed, (split, count) in enumerate(splits.items()):
        raw = folder / split
        write_scenes(raw, "day", count, seed)
        curate_pairs(raw / "rgb", raw / "thermal", "day", folder / "data", split, map)
    return folder / "data"


def curated_faces(folder: Path, count: int, size: int) -> Path:
    """Simulated `portraits`, the same people in a `camera`, and `textures`."""
    data, held = folder / "faces", max(count // 8, 2)
    sizes = count - 2 * held, held, held
    write_faces(folder / "rgb", folder / "camera", range(count), size=size)
    write_textures(folder / "textures", 20)
    curate_faces("rgb", folder / "rgb", Target(data, "portraits"), map, sizes=sizes)
    curate_faces(
        "thermal",
        folder / "camera",
        Target(data, "camera"),
        map,
        sizes=sizes,
        calibration=FACE_CALIBRATION,
    )
    curate_faces("textures", folder / "textures", Target(data, "textures"), map, sizes=(14, 3, 3))
    return data


def untrained_generator(folder: Path, size: Size, distilled: bool = False) -> Path:
    """Small is the `small` recipes' shape. Large has full-size VAEs, and is SiT-B/2 at 128 px on a
    CPU and SiT-L/2 at 256 px on a GPU."""
    import torch

    from thermalgen.models.codec import Codec, CodecDescription
    from thermalgen.models.generator import Generator
    from thermalgen.models.sit import SiT, SiTShape
    from thermalgen.models.styles import StyleSlot
    from thermalgen.models.vae import VaeShape, build_vae
    from thermalgen.training.recipe_files import recipe_fields

    if size == "small":
        shape, side = SiTShape.parse(recipe_fields("sit", ["small"])["model"], ""), 64
        vae = VaeShape.parse(recipe_fields("vae", ["small"])["model"], "")
        thermal = Codec.of_vae(build_vae(vae.config(1)))
        rgb = Codec(CodecDescription(pixel_block=4), 3)
    else:
        name, side = ("L", 256) if torch.cuda.is_available() else ("B", 128)
        shape = SiTShape.parse({"size": name}, "")
        thermal, rgb = (Codec.of_vae(build_vae(VaeShape().config(n))) for n in (1, 3))
    transformer = SiT(
        shape, thermal.channels, rgb.channels, 2, max_guidance=8 if distilled else None
    )
    Generator(transformer, thermal, rgb, {"day": StyleSlot(index=0)}, side).save(folder)
    return folder


def _texture(random: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Detail at several scales, so that it compresses about as a photograph does."""
    image = random.normal(110, 45, (6, 7, 3)).astype(np.float32)
    for divisor, contrast in ((48, 18), (12, 9), (4, 4)):
        image = cv2.resize(
            image, (width // divisor, height // divisor), interpolation=cv2.INTER_CUBIC
        )
        image += contrast * random.standard_normal((*image.shape[:2], 1), np.float32)
    return cv2.resize(image.clip(1, 250).astype(np.uint8), (width, height))


def write_pairs(raw: Path, count: int) -> None:
    """Distinct pairs like LLVIP's: 1280 x 1024 JPEGs, with the gray thermal in three channels."""

    def write(number: int) -> None:
        rgb = _texture(np.random.default_rng(number), 1024, 1280)
        thermal = cv2.cvtColor(cv2.blur(255 - rgb[..., 1], (5, 5)), cv2.COLOR_GRAY2BGR)
        for side, pixels in (("rgb", rgb), ("thermal", thermal)):
            (raw / side).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(
                str(raw / side / f"{number:06d}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 80]
            )

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))


def write_maps(raw: Path, side: int) -> None:
    """Tiled, losslessly compressed GeoTIFFs at 1 m: 8-bit RGB and 16-bit thermal."""
    raw.mkdir()
    patch = 2048
    where = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 5_000_000)}
    layout = {"tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 1, **where}
    with (
        rasterio.open(raw / "rgb.tif", "w", "GTiff", side, side, 3, dtype="uint8", **layout) as rgb,
        rasterio.open(
            raw / "thermal.tif", "w", "GTiff", side, side, 1, dtype="uint16", **layout
        ) as heat,
    ):
        for top in range(0, side, patch):
            for left in range(0, side, patch):
                pixels = _texture(np.random.default_rng([top, left]), patch, patch)
                bands = np.moveaxis(pixels[: side - top, : side - left], 2, 0)
                window = ((top, top + bands.shape[1]), (left, left + bands.shape[2]))
                rgb.write(bands, window=window)
                heat.write(7000 + 4 * bands.sum(0, dtype=np.uint16), 1, window=window)
