# For models of the paper's size, on a GPU. The paper itself adds no styles, and these settings
# have not been tuned at that size.
steps: 3000
batch_size: 32
optimizer: {lr: 3e-4, clip: 1, warmup_steps: 50, cooldown: 0.5}
ema: 0.995
validation: {every_steps: 500, select: ssim}
checkpoint: {every_steps: 500}
