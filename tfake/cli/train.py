"""`tfake train`, whose commands are also the launchers."""

import click

from thermalgen.cli.train import training_command

train_thermalizer = training_command("thermalizer", "Train the RGB-to-thermal U-Net.", "tfake")
train_landmarker = training_command("landmarker", "Train a landmarker.", "tfake")
train_adapter = training_command(
    "adapter", "Learn to turn one set of points into another.", "tfake"
)
train = click.Group(
    "train",
    [train_thermalizer, train_landmarker, train_adapter],
    help="Train a thermalizer, a landmarker or a label adapter.",
)
