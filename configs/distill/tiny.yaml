# For tests: seconds on a CPU.
teacher_steps: 12
max_guidance: 3
steps: 20
batch_size: 8
optimizer: {lr: 2e-3}
latents: {views: 4}
validation: {samples: 8}
log_every: 1
