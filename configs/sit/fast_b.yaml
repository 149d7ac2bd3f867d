# `fast` for SiT-B/2.
extends: fast
model: {size: B}
optimizer: {lr: 4e-4}
