# For tests: seconds on a CPU.
extends: paper
width: 64
steps: 20
batch_size: 16
log_every: 1
