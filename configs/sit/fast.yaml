# The recommended recipe: SiT-L/2 at 256 px, with what reached the paper's quality soonest at the
# `small` size. The rate falls with the width. It and the length are estimates at this size.
model: {size: L, patch: 2, conditioning: channels}
augment: {flip: true}
time_shift: 3
steps: 50000
optimizer:
  name: muon
  lr: 3e-4
  betas: [0.9, 0.95]
  weight_decay: 0.05
  clip: 1
  warmup_steps: 200
  cooldown: 0.5
ema: 0.999
