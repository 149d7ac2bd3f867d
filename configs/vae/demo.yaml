# For `thermalgen demo`: about a minute on two cores.
extends: small
model: {widths: [8, 16, 32]}
size: 32
steps: 500
validation: {every_steps: 500}
checkpoint: {every_steps: 500}
