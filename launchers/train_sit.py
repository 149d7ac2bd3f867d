"""Train the flow model: accelerate launch launchers/train_sit.py [RECIPE] data=DATA out=RUN"""

from thermalgen.cli.shell import run
from thermalgen.cli.train import train_sit

if __name__ == "__main__":
    run(train_sit)
