# For tests: seconds on a CPU, with no download.
model: {encoder: test_resnet, decoder: [16, 8, 8]}
pretrained: false
size: 32
working_size: 40
loss: {scales: 2, patch_count: 64, region_power: 0.5}
steps: 20
batch_size: 8
optimizer: {lr: 1e-2}
ema: 0.9
validation: {samples: 8}
log_every: 1
