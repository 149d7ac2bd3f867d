"""The generator's tasks."""

from thermalgen.tasks.distill import DistillRecipe, DistillTask
from thermalgen.tasks.sit import SitRecipe, SitTask
from thermalgen.tasks.style import StyleRecipe, StyleTask
from thermalgen.tasks.vae import VaeRecipe, VaeTask
from thermalgen.training.catalogue import Catalogue

TASKS = Catalogue(
    vae=(VaeRecipe, VaeTask),
    sit=(SitRecipe, SitTask),
    style=(StyleRecipe, StyleTask),
    distill=(DistillRecipe, DistillTask),
)
load_recipe, run_task = TASKS.recipe, TASKS.run
