# The paper's recipe at the `small` size, to compare `small` with.
extends: paper
model: {depth: 4, width: 128, heads: 4}
vae: pixels
rgb_vae: pixels
size: 64
