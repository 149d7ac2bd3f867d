# Appendix B.3: 2,000 epochs of 1,000 faces under a one-cycle schedule. The paper gives no batch
# size or width. It takes minutes on a CPU.
steps: 8000
batch_size: 250
optimizer: {lr: 2e-3, warmup: 0.3, cooldown: 0.7}
ema: 0
tuning: {precision: float32}
validation: {every_steps: 2000, samples: 200}
checkpoint: {every_steps: 2000}
log_every: 200
