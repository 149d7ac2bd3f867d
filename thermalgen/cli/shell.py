"""What all commands share: how they end, and the options that mean the same in each."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click
from click.core import ParameterSource
from click.decorators import FC

from dataset_curation.errors import UserError

PATH = click.Path(path_type=Path, readable=False)
POSITIVE = click.IntRange(min=1)
_SHOWN = 20


def metres(text: str) -> float:
    """An option's type. click's own ranges let NaN through."""
    if not 0 < float(text) < 1e6:
        raise ValueError(f"{text} is not a length in metres")
    return float(text)


def options(*each: Callable[[Any], Any]) -> Callable[[FC], FC]:
    """Several options as one decorator."""

    def decorate(command: FC) -> FC:
        for option in reversed(each):
            command = option(command)
        return command

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
calibration_options = options(
    click.option(
        "--unit",
        type=click.Choice(["counts", "celsius", "kelvin", "fahrenheit"], case_sensitive=False),
        help="The unit of SCALE * value + OFFSET. Without it, only FLIR files give degrees.",
    ),
    click.option("--scale", type=float, default=1.0),
    click.option("--offset", type=float, default=0.0),
    click.option("--emissivity", type=float, help="Replaces a FLIR file's own setting."),
    click.option("--reflected", type=float, help="Likewise the reflected temperature, in Celsius."),
)


def run(command: click.Command) -> None:
    """Run `command`. A mistake of the user's ends in one line and exit status 2."""
    try:
        command.main(standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(" ".join(error.format_message().split()))
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error))
    except click.Abort:
        sys.exit(130)


def refuse_options(what: str, *names: str) -> None:
    """Refuse those of the running command's options that would be ignored for `what`."""
    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") != ParameterSource.DEFAULT
        if given and option.name in names:
            raise UserError(f"{option.opts[0]} does not apply to {what}")


def report_problems(heading: str, problems: Sequence[str], rest: str | None = None) -> None:
    """Name each problem on stderr, or the first few if `rest` says where the others are."""
    if problems:
        shown = problems[:_SHOWN] if rest else problems
        lines = [f"{heading} ({len(problems)}):", *shown]
        if len(shown) < len(problems):
            lines.append(f"and {len(problems) - len(shown)} more, listed in {rest}")
        click.echo("\n  ".join(lines), err=True)


def _fail(message: str) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(2)
