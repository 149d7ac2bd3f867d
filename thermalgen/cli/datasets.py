"""`thermalgen datasets`."""

import json
from typing import Any

import click

from thermalgen.cli.shell import json_option


@click.command()
@json_option
def datasets(as_json: bool) -> None:
    """List the published datasets that `curate dataset` knows."""
    from dataset_curation.sources.catalogue import catalogue

    shown = {"url", "terms", "expected"}
    rows: list[dict[str, Any]] = [
        {"name": name} | each.model_dump(include=shown) for name, each in catalogue().items()
    ]
    if as_json:
        click.echo(json.dumps(rows, indent=1))
        return
    for row in rows:
        counts = ", ".join(f"{count:,} {split}" for split, count in row["expected"].items())
        click.echo(f"{row['name']:16} {counts}\n  from   {row['url']}\n  terms  {row['terms']}")
