# For `tfake demo`: a minute on two cores, with no download.
extends: tiny
model: {decoder: [32, 16, 8]}
size: 64
working_size: 96
augment: {area: [0.35, 0.6]}
loss: {region_power: 0.15}
keep_background: 0
steps: 700
optimizer: {lr: 8e-3, warmup_steps: 10, cooldown: 0.5}
log_every: 50
