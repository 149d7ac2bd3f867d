# For a `small` model, on a CPU.
extends: paper
augment: {flip: true}
latents: {views: 48}
teacher_steps: 12
max_guidance: 4
steps: 700
batch_size: 8
optimizer: {name: muon, lr: 7e-4, warmup_steps: 20, cooldown: 0.7}
ema: 0.98
validation: {every_steps: 350}
checkpoint: {every_steps: 350}
