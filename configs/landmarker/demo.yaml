# For `tfake demo`: two minutes on two cores, with no download.
extends: tiny
model: {width: 48}
size: 64
thermal: 0.7
steps: 1000
batch_size: 24
optimizer: {lr: 6e-3}
ema: 0.97
validation: {every_steps: 1000, samples: 16}
checkpoint: {every_steps: 1000}
log_every: 50
