# Appendix B.2's final model: 4,000 epochs of 100,000 faces, four in ten of them thermal, under a
# linear one-cycle schedule. Weight decay and clipping are from the authors' code.
steps: 781250
batch_size: 512
optimizer: {lr: 1e-3, weight_decay: 5e-5, clip: 1, warmup: 0.3, cooldown: 0.7}
ema: 0
validation: {samples: 256}
