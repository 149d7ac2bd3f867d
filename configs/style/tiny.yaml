# For tests: seconds on a CPU.
lora_rank: 2
steps: 20
batch_size: 8
optimizer: {lr: 1e-2}
latents: {views: 4}
validation: {samples: 8}
log_every: 1
