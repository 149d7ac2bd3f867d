"""Choosing each style's guidance scale from a sweep's table, and storing it in a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dataset_curation.errors import UserError
from thermalgen.evaluation.metrics import HIGHER_IS_BETTER
from thermalgen.models.generator import Generator
from thermalgen.models.storage import DESCRIPTION
from thermalgen.models.styles import STYLE_FILE

# The paper chooses by FID. PSNR and SSIM favour blur, so they come last.
_PREFERRED = ("fid", "fd_dinov2", "lpips", "lpips_vgg", "ssim")


def best_scales(table: Sequence[Mapping[str, Any]], by: str | None) -> dict[str, tuple[float, str]]:
    """Each style's best scale, and the metric that chose it."""
    best = {}
    for style in dict.fromkeys(row["style"] for row in table):
        rows = [row for row in table if row["style"] == style]
        metric = by or next(name for name in _PREFERRED if name in rows[0])
        if metric not in rows[0]:
            raise UserError(f"cannot choose by {metric}: it was not computed for '{style}'")
        winner = (max if metric in HIGHER_IS_BETTER else min)(rows, key=lambda row: row[metric])
        best[style] = winner["guidance"], metric
    return best


def check_destination(model: Generator, folder: Path) -> None:
    """A model may be saved over itself, or into a new folder."""
    if any(folder.glob("[!.]*")):
        own = (folder / DESCRIPTION).exists() and not (folder / STYLE_FILE).exists()
        if not own or Generator.load(folder).identity() != model.identity():
            raise UserError(f"{folder} holds something other than this model: give a new folder")


def store_scales(model: Generator, scales: Mapping[str, float], folder: Path) -> None:
    for style, guidance in scales.items():
        slot = model.styles[style].model_copy(update={"guidance": guidance})
        model.styles = model.styles | {style: slot}
        if added := model.added.get(style):
            description = added.description.model_copy(update={"slot": slot})
            model.added[style] = replace(added, description=description)
    model.save(folder)
