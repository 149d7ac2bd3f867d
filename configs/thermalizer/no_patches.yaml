# Table 3: without the patch term.
extends: paper
loss: {patches: 0}
