# `fast` for SiT-S/2.
extends: fast
model: {size: S}
optimizer: {lr: 8e-4}
