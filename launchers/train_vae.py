"""Train a KL-VAE: accelerate launch launchers/train_vae.py [RECIPE] data=DATA out=RUN"""

from thermalgen.cli.shell import run
from thermalgen.cli.train import train_vae

if __name__ == "__main__":
    run(train_vae)
