# For models of the paper's size, on a GPU. The paper itself distils nothing, and these settings
# have not been tuned at that size. Each sample of a batch gives four jumps to learn from.
steps: 10000
batch_size: 16
optimizer: {lr: 5e-5, betas: [0.9, 0.95], clip: 1, warmup_steps: 100, cooldown: 0.5}
ema: 0.999
validation: {every_steps: 1000}
checkpoint: {every_steps: 1000}
