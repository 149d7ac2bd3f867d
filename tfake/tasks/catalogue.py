"""The face tasks by name, and the way into training that launchers and commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfake.tasks.adapter import AdapterRecipe, AdapterTask
from tfake.tasks.landmarker import LandmarkerRecipe, LandmarkerTask
from tfake.tasks.thermalizer import ThermalizerRecipe, ThermalizerTask
from thermalgen.training.loop import train
from thermalgen.training.recipe import Recipe
from thermalgen.training.recipe_files import recipe_fields

TASKS: dict[str, tuple[type[Recipe], Any]] = {
    "thermalizer": (ThermalizerRecipe, ThermalizerTask),
    "landmarker": (LandmarkerRecipe, LandmarkerTask),
    "adapter": (AdapterRecipe, AdapterTask),
}


def run_task(task: str, arguments: Sequence[str]) -> Path:
    """Train by `[RECIPE] key.path=value ...`, and return the exported model's folder."""
    recipe, make_task = TASKS[task]
    return train(task, make_task, recipe.parse(recipe_fields(task, arguments), "recipe"))
