"""A package's tasks by name: the way into training that launchers and commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thermalgen.training.loop import train
from thermalgen.training.recipe import Recipe
from thermalgen.training.recipe_files import recipe_fields


class Catalogue(dict[str, tuple[type[Recipe], Any]]):
    """Each task's recipe and class. `arguments` are `[RECIPE] key.path=value ...`."""

    def recipe(self, task: str, arguments: Sequence[str]) -> Recipe:
        return self[task][0].parse(recipe_fields(task, arguments), "recipe")

    def run(self, task: str, arguments: Sequence[str]) -> Path:
        """Train, and return the exported model's folder."""
        return train(task, self[task][1], self.recipe(task, arguments))
