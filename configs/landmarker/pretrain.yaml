# Table 8, first stage: RGB alone. The paper does not say for how long; this is 400 epochs.
extends: paper
thermal: 0
steps: 78125
