# For `thermalgen demo`: about a minute on two cores.
extends: small
model: {depth: 3, width: 96, heads: 3}
size: 32
steps: 800
ema: 0.99
latents: {views: 16}
validation: {every_steps: 400}
checkpoint: {every_steps: 400}
