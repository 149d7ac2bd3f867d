# ThermalGen-L/2 with token concatenation (appendix C). Its settings are the defaults:
# 256 px, batch 64, AdamW at 1e-4 for 200,000 steps, style dropout 0.1.
model: {size: L, patch: 2, conditioning: tokens}
