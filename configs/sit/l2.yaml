# ThermalGen-L/2 with cross-attention, as in the paper's Figure 4a.
extends: paper
model: {size: L, patch: 2, conditioning: cross_attention}
