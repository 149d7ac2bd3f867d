"""Teach a model a style: launchers/train_style.py [RECIPE] init_from=MODEL data=DATA out=RUN"""

from thermalgen.cli.shell import run
from thermalgen.cli.train import train_style

if __name__ == "__main__":
    run(train_style)
