# ThermalGen-XL/8 with cross-attention, as in the paper's Figure 4a.
extends: paper
model: {size: XL, patch: 8, conditioning: cross_attention}
