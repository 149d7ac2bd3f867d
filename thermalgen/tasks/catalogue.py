"""The tasks by name, and the way into training that launchers and commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thermalgen.tasks.distill import DistillRecipe, DistillTask
from thermalgen.tasks.sit import SitRecipe, SitTask
from thermalgen.tasks.style import StyleRecipe, StyleTask
from thermalgen.tasks.vae import VaeRecipe, VaeTask
from thermalgen.training.loop import train
from thermalgen.training.recipe import Recipe
from thermalgen.training.recipe_files import recipe_fields

TASKS: dict[str, tuple[type[Recipe], Any]] = {
    "vae": (VaeRecipe, VaeTask),
    "sit": (SitRecipe, SitTask),
    "style": (StyleRecipe, StyleTask),
    "distill": (DistillRecipe, DistillTask),
}


def load_recipe(task: str, arguments: Sequence[str]) -> Recipe:
    """`arguments` are `[RECIPE] key.path=value ...`."""
    return TASKS[task][0].parse(recipe_fields(task, arguments), "recipe")


def run_task(task: str, arguments: Sequence[str]) -> Path:
    """Train, and return the exported model's folder."""
    return train(task, TASKS[task][1], load_recipe(task, arguments))
