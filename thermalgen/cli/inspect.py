"""`thermalgen inspect`."""

import json
from pathlib import Path
from typing import Any

import click

from dataset_curation.errors import UserError
from thermalgen.cli.shell import calibration_options, json_option, refuse_options


@click.command()
@click.argument("path")
@json_option
@calibration_options
def inspect(path: str, as_json: bool, **given: Any) -> None:
    """Describe a thermal file or a curated folder."""
    from dataset_curation.storage import locate

    place = locate(path)
    if place.is_dir():
        refuse_options("a data folder", *given)
        facts = _folder(place)
    else:
        facts = _file(place, given)
    click.echo(json.dumps(facts, indent=1) if as_json else "\n".join(_lines(facts)))


def _file(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    from dataset_curation.images.thermal import Calibration, read_thermal

    image = read_thermal(path, Calibration.among(given))
    values = image.values[image.valid].astype(float)
    if not values.size:
        raise UserError(f"{path} has no valid pixel")
    statistics = {"min": values.min(), "max": values.max(), "mean": values.mean()}
    return {
        "unit": image.unit,
        "height": image.stored.shape[0],
        "width": image.stored.shape[1],
        **{name: float(f"{value:.7g}") for name, value in statistics.items()},
        "invalid_pixels": image.stored.size - values.size,
    }


def _folder(path: Path) -> dict[str, Any]:
    from dataset_curation.shards.manifest import Manifest

    manifest = Manifest.of(path)
    styles = {
        name: {
            "pairs": {split: style.count(split) for split in style.splits},
            "bytes": sum(shard.bytes for shards in style.splits.values() for shard in shards),
            **style.model_dump(include={"kind", "terms", "unit", "scaling", "window", "warnings"}),
            "rejected": len(style.rejections),
            "rigs": [rig.model_dump(exclude={"matrix"}) for rig in style.rigs],
        }
        for name, style in manifest.styles.items()
    }
    return {"format_version": manifest.format_version, "styles": styles}


def _lines(facts: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for key, value in facts.items():
        if isinstance(value, list):
            value = dict(enumerate(value, 1))
        if isinstance(value, dict):
            lines += [f"{indent}{key}:", *_lines(value, indent + "  ")] if value else []
        else:
            lines.append(f"{indent}{key}: {value}")
    return lines
