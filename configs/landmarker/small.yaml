# For a CPU and a few dozen faces.
extends: spatial
model: {width: 64, deepest: 16, colour: false}
size: 96
augment: {rotation: 35, repeats: 1}
steps: 2700
batch_size: 24
optimizer: {lr: 3e-3, betas: [0.9, 0.99], weight_decay: 0.01, warmup: 0.03, cooldown: 0.7}
ema: 0.99
validation: {every_steps: 900, samples: 48}
checkpoint: {every_steps: 900}
