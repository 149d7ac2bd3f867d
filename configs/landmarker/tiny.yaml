# For tests: seconds on a CPU, with no download.
extends: small
model: {backbone: test_resnet, width: 32}
pretrained: false
size: 48
steps: 20
batch_size: 8
optimizer: {lr: 1e-2}
ema: 0.9
validation: {samples: 4}
log_every: 1
