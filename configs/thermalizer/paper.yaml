# Appendix A.2: ten epochs of 100,000 faces at 256 px, with the rate cut to a tenth after four.
# One network gives both conditions. For the paper's two runs, set model.conditions=[cold], [warm].
steps: 15625
batch_size: 64
optimizer: {lr: 1e-3, drop_at: 0.4}
ema: 0
validation: {every_steps: 1000}
checkpoint: {every_steps: 1000}
