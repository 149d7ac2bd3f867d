"""accelerate launch launchers/train_distill.py [RECIPE] init_from=MODEL data=DATA out=RUN"""

from thermalgen.cli.shell import run
from thermalgen.cli.train import train_distill

if __name__ == "__main__":
    run(train_distill)
