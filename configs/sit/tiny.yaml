# For tests: seconds on a CPU, with no VAE and no download.
model: {depth: 2, width: 32, heads: 2, patch: 2}
vae: pixels
rgb_vae: pixels
size: 32
steps: 20
batch_size: 8
optimizer: {lr: 2e-3}
latents: {views: 4}
validation: {samples: 8}
log_every: 1
