# ThermalGen-XL/2 with cross-attention, as in the paper's Figure 4a.
extends: paper
model: {size: XL, patch: 2, conditioning: cross_attention}
