# 64 px on a CPU. Give it the `small` VAE as vae=; without one it works on pixels.
# The RGB stem and the time shift are what make so short a run attend to its input.
model: {depth: 4, width: 128, heads: 4, patch: 2, conditioning: channels, rgb_stem: 32}
vae: pixels
rgb_vae: pixels
size: 64
augment: {flip: true}
time_shift: 12
steps: 2500
batch_size: 32
optimizer: {name: muon, lr: 2e-3, betas: [0.9, 0.95], clip: 1, warmup_steps: 50, cooldown: 0.5}
ema: 0.995
latents: {views: 48}
validation: {every_steps: 500, select: ssim}
checkpoint: {every_steps: 500}
