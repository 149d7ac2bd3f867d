# ThermalGen-XL/4 with cross-attention, as in the paper's Figure 4a.
extends: paper
model: {size: XL, patch: 4, conditioning: cross_attention}
