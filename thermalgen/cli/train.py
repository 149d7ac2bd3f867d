"""`thermalgen train`, whose commands are also the launchers."""

from importlib import import_module

import click

_HELP = """{summary}

RECIPE is a YAML file or a shipped name: `paper` (the default), `small` for a CPU, `tiny` for
tests. Any of its keys can be set after it, such as steps=1000 or optimizer.lr=2e-4.

The model is exported to RUN/model. The same command continues a stopped run.
"""


def training_command(task: str, summary: str, package: str = "thermalgen") -> click.Command:
    @click.command(task, help=_HELP.format(summary=summary))
    @click.help_option("-h", "--help")
    @click.argument("arguments", nargs=-1, metavar="[RECIPE] data=DATA out=RUN [KEY=VALUE]...")
    def command(arguments: tuple[str, ...]) -> None:
        import_module(f"{package}.tasks.catalogue").run_task(task, arguments)

    return command


train_vae = training_command("vae", "Train a KL-VAE.")
train_sit = training_command(
    "sit", "Train the flow model. vae=MODEL names its thermal VAE. On a GPU we recommend `fast`."
)
train_style = training_command("style", "Teach the model init_from=MODEL one more style.")
train_distill = training_command("distill", "Make init_from=MODEL sample in one to four steps.")
train = click.Group(
    "train",
    [train_vae, train_sit, train_style, train_distill],
    help="Train a VAE, the flow model, a new style or a few-step model.",
)
