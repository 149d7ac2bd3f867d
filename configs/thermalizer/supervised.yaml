# Table 3: the paired term alone.
extends: paper
loss: {patches: 0, regions: 0}
