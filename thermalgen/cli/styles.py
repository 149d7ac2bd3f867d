"""`thermalgen styles`."""

import json
from typing import Any

import click

from thermalgen.cli.generating import added_styles_option, load_pipeline
from thermalgen.cli.shell import json_option


@click.command()
@click.argument("model")
@added_styles_option
@json_option
def styles(model: str, as_json: bool, **given: Any) -> None:
    """List a model's styles and their default guidance."""
    slots = load_pipeline(model, given, "cpu").model.styles
    if as_json:
        click.echo(
            json.dumps([{"name": n, **slot.model_dump()} for n, slot in slots.items()], indent=1)
        )
        return
    width = max(len("style"), *map(len, slots))
    click.echo(f"{'style':{width}}  number  guidance")
    for name, slot in slots.items():
        number = "added" if slot.index is None else slot.index
        ground = f"  maps at {slot.resolution:g} m a pixel" if slot.resolution else ""
        click.echo(f"{name:{width}}  {number:>6}  {slot.guidance:8g}{ground}")
