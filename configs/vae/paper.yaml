# The paper's first stage (appendices C and E), started from Stable Diffusion's VAE folded to
# one channel. `scratch` starts from nothing, as the authors did.
init_from: stabilityai/sd-vae-ft-ema
batch_size: 16
optimizer: {lr: 6e-5, weight_decay: 1e-3}
ema: 0
