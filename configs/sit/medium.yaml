# A larger `small`, for under an hour on one core. Its crops are shaped more like whole frames.
extends: small
model: {depth: 6, width: 192, heads: 6}
augment: {area: [0.6, 1], aspect: [1, 1.6]}
time_shift: 12
steps: 6000
optimizer: {lr: 2e-3}
latents: {views: 48}
validation: {every_steps: 1000}
checkpoint: {every_steps: 1000}
