"""Run as: accelerate launch launchers/train_landmarker.py [RECIPE] data=DATA out=RUN"""

from tfake.cli.train import train_landmarker
from thermalgen.cli.shell import run

if __name__ == "__main__":
    run(train_landmarker)
