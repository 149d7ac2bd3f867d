# A tenth of the work, for a few hundred faces.
extends: paper
steps: 3000
batch_size: 64
