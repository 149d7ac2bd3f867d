# For a CPU, a few dozen faces and no pairs. Without pairs all detail comes from the patch term,
# so it weighs more. So do small regions, which would otherwise take far longer to learn.
model: {decoder: [96, 48, 24, 16]}
size: 96
working_size: 160
loss: {patches: 0.25, unbiased: true, scales: 3, patch_count: 192, region_power: 0.15}
augment: {rotation: 25, shear: 5, area: [0.25, 0.5], flip: true}
recolour_faces: true
colours: {shadow: 0.3, blur: 0.1}
keep_background: 0.1
steps: 2400
batch_size: 8
optimizer: {lr: 2e-3, betas: [0.9, 0.99], clip: 1, warmup_steps: 30, cooldown: 0.6}
ema: 0.98
validation: {every_steps: 400}
checkpoint: {every_steps: 400}
