# Table 3: without the region prior. Table 6 also tries loss.patches=0.1 and 1.
extends: paper
loss: {regions: 0}
