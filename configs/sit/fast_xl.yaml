# `fast` for SiT-XL/2.
extends: fast
model: {size: XL}
optimizer: {lr: 2.5e-4}
