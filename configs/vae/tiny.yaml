# For tests: seconds on a CPU, with no download.
model: {widths: [8, 8, 8], layers: 1, groups: 4, attention: false}
loss: {lpips: 0}
critic_width: 8
size: 32
steps: 20
batch_size: 8
optimizer: {lr: 2e-3}
ema: 0.9
validation: {samples: 8}
log_every: 1
