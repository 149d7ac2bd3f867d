"""What all commands share: how they end, and the options that mean the same in each."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from dataset_curation.errors import UserError

PATH = click.Path(path_type=Path, readable=False)
POSITIVE = click.IntRange(min=1)
_SHOWN = 20

_SAMPLING = [
    click.option("--cfg", type=float, help="Guidance scale.  [default: the style's own]"),
    click.option("--steps", type=POSITIVE, default=16, help="Solver steps. dopri5 picks its own."),
    click.option("--solver", default="euler", help="euler, heun, midpoint or dopri5."),
    click.option("--seed", type=click.IntRange(0, (1 << 63) - 1), default=0, metavar="N"),
    click.option("--batch-size", type=POSITIVE, default=16),
]


def sampling_options(command: click.decorators.FC) -> click.decorators.FC:
    for option in reversed(_SAMPLING):
        command = option(command)
    return command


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
