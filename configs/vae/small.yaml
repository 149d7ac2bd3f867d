# A light VAE for 64 px on a CPU, shrinking by 4. LPIPS would cost several times the VAE itself.
model: {widths: [16, 32, 32], layers: 1, groups: 4, attention: false}
loss: {lpips: 0}
size: 64
augment: {flip: true}
steps: 1200
batch_size: 8
optimizer: {name: muon, lr: 3e-3, betas: [0.9, 0.95], clip: 1, warmup_steps: 20, cooldown: 0.6}
ema: 0.98
validation: {every_steps: 400}
checkpoint: {every_steps: 400}
