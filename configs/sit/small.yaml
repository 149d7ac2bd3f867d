# `fast` at 64 px, for minutes on a CPU. Give it the `small` VAE as vae=; without one it works on
# pixels. The RGB stem and the time shift are what make so short a run attend to its input.
extends: fast
model: {depth: 4, width: 128, heads: 4, rgb_stem: 32}
vae: pixels
rgb_vae: pixels
size: 64
steps: 2500
batch_size: 32
optimizer: {lr: 4e-3, warmup_steps: 50}
ema: 0.995
validation: {every_steps: 500, select: ssim}
checkpoint: {every_steps: 500}
