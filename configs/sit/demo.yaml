# For `thermalgen demo`: about a minute on two cores.
extends: small
model: {depth: 3, width: 96, heads: 3}
size: 32
time_shift: 3
steps: 800
latents: {views: 16}
ema: 0.99
validation: {every_steps: 400}
checkpoint: {every_steps: 400}
