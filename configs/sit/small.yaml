# 64 px on a CPU. Give it the `small` VAE as vae=; without one it works on pixels.
model: {depth: 4, width: 128, heads: 4, patch: 2, conditioning: channels}
vae: pixels
rgb_vae: pixels
size: 64
augment: {flip: true}
steps: 3000
batch_size: 32
optimizer: {name: muon, lr: 2e-3, betas: [0.9, 0.95], clip: 1, warmup_steps: 50, cooldown: 0.5}
ema: 0.995
validation: {every_steps: 500, select: ssim}
checkpoint: {every_steps: 500}
