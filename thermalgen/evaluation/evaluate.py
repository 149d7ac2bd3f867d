"""Scoring a model on a curated folder, beside its control and the baselines."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dataset_curation.errors import UserError
from dataset_curation.files import replacing
from dataset_curation.shards.manifest import Manifest
from dataset_curation.shards.pairs import Pairs, open_split
from dataset_curation.splits import Split
from thermalgen.evaluation.methods import baseline_methods, model_methods
from thermalgen.evaluation.metrics import MIN_SIZE
from thermalgen.evaluation.scoring import score
from thermalgen.evaluation.sheets import Row, draw_sheet
from thermalgen.flow import ADAPTIVE_SOLVERS
from thermalgen.pipeline import Sampling, ThermalGenPipeline
from thermalgen.ranks import Ranks

COLUMNS = "style method n psnr ssim split size solver steps guidance seed".split()


@dataclass(frozen=True)
class Protocol:
    """By default: the model's trained size, and every style that it shares with the data."""

    split: Split = "test"
    styles: Sequence[str] = ()
    size: int | None = None
    sampling: Sampling = Sampling()
    seed: int = 0
    batch_size: int = 16


def evaluate(
    data: Path, pipe: ThermalGenPipeline, protocol: Protocol, out: Path, ranks: Ranks
) -> list[dict[str, Any]]:
    """Write `scores.csv` and `sheet.png` to `out`, and return the table's rows."""
    size, stride = protocol.size or pipe.model.size, pipe.model.stride
    if size % stride or size < MIN_SIZE:
        raise UserError(f"the size must be a multiple of {stride}, from {MIN_SIZE} up, not {size}")
    chosen = _choose(data, pipe, protocol, ranks)
    pipe.resolve(protocol.sampling)
    ranks.on_main(lambda: _claim(out))
    table: list[dict[str, Any]] = []
    rows: list[Row] = []
    for pairs in chosen:
        sampling = pipe.resolve(replace(protocol.sampling, style=pairs.style))
        sampled = model_methods(pipe, pairs, sampling, protocol.seed)
        # With no curated `val`, the validation pairs are among those stored as `train`.
        reader = open_split if protocol.split == "val" else Pairs
        baselines = baseline_methods(reader(data, pairs.style, "train"), size, protocol.seed)
        scored = score(pairs, sampled | baselines, size, ranks, batch_size=protocol.batch_size)
        steps = None if sampling.solver in ADAPTIVE_SOLVERS else sampling.steps
        how = {"solver": sampling.solver, "steps": steps, "guidance": sampling.guidance}
        for method, scores in scored.scores.items():
            row = {"style": pairs.style, "method": method, "n": scored.count}
            row |= {name: round(value, 4) for name, value in scores.items()}
            row |= {"split": protocol.split, "size": size, "seed": protocol.seed}
            table.append(row | (how if method in sampled else {}))
        rows += scored.rows
    ranks.on_main(lambda: _write(table, rows, out))
    return table


def _choose(data: Path, pipe: ThermalGenPipeline, protocol: Protocol, ranks: Ranks) -> list[Pairs]:
    manifest, split = Manifest.of(data), protocol.split
    chosen, left_out = [], []
    for style in dict.fromkeys(protocol.styles or manifest.styles):
        pairs = open_split(data, style, split)
        if not len(pairs):
            left_out.append(f"style '{style}' has no {split} split in {data}")
        elif style not in pipe.styles:
            left_out.append(f"unknown style '{style}'; the model has: {', '.join(pipe.styles)}")
        else:
            chosen.append(pairs)
    if not chosen or (left_out and protocol.styles):
        raise UserError(f"cannot evaluate: {left_out[0]}")
    for reason in left_out:
        ranks.say(f"Not scored: {reason}")
    return chosen


def _claim(out: Path) -> None:
    """Earlier scores may be replaced, but not somebody else's files of the same names."""
    scores = out / "scores.csv"
    ours = scores.exists() and scores.read_bytes().startswith(b"style,method,n,")
    if not ours and (scores.exists() or (out / "sheet.png").exists()):
        raise UserError(
            f"{out} holds another program's scores.csv or sheet.png: choose a new folder"
        )
    out.mkdir(parents=True, exist_ok=True)


def _write(table: Sequence[dict[str, Any]], rows: Sequence[Row], out: Path) -> None:
    with replacing(out / "scores.csv") as partial, partial.open("w", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(table)
    with replacing(out / "sheet.png") as partial:
        draw_sheet(rows).save(partial, "PNG")
