# For a `small` model, on a CPU.
extends: paper
augment: {flip: true}
time_shift: 12
steps: 800
optimizer: {lr: 3e-3, betas: [0.9, 0.95]}
ema: 0.99
validation: {every_steps: 200}
