# For `tfake demo`: half a minute on two cores, with no download.
extends: tiny
model: {decoder: [32, 16, 8]}
size: 48
working_size: 64
steps: 300
optimizer: {lr: 8e-3, warmup_steps: 10, cooldown: 0.5}
log_every: 50
