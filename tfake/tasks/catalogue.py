"""The face tasks."""

from tfake.tasks.adapter import AdapterRecipe, AdapterTask
from tfake.tasks.landmarker import LandmarkerRecipe, LandmarkerTask
from tfake.tasks.thermalizer import ThermalizerRecipe, ThermalizerTask
from thermalgen.training.catalogue import Catalogue

TASKS = Catalogue(
    thermalizer=(ThermalizerRecipe, ThermalizerTask),
    landmarker=(LandmarkerRecipe, LandmarkerTask),
    adapter=(AdapterRecipe, AdapterTask),
)
run_task = TASKS.run
