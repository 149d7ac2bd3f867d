# Table 8, second stage: 100 epochs. Give the `pretrain` run as init_from=. thermal=1 is the
# table's "T-FAKE" row.
extends: paper
steps: 19531
optimizer: {lr: 4e-4}
