# The spatial head, with the augmentations that its search relies on. It is `small` at the paper's
# size, for a GPU, and has not been trained at that size.
extends: paper
model: {head: spatial}
margin: 1.6
negatives: 0.06
distractors: 0.04
augment:
  repeats: 4
  area: [0.25, 5]
  aspect: [0.85, 1.18]
  framed: 0.55
  faceless: 0.12
  flip: true
  texture: 0.4
  ambient: [18, 30]
  region_jitter: 0.5
  cut_out_rgb: 0.7
  segmented: 0.15
  neighbour: 0.3
  occlusion: 0.2
  faint: 0.2
  colours: {gamma: 0.5, shadow: 0.3}
steps: 50000
ema: 0.999
