# A W&B sweep over the learning rate, judged on the validation split. From the checkout:
#
#   wandb sweep --project PROJECT configs/sweep.yaml
#   DATA=data VAE=runs/vae/model wandb agent SWEEP_ID
#
# Each trial trains in runs/sweep/ITS_ID, and all share one latent cache.
method: random
run_cap: 12
metric: {name: val/ssim, goal: maximize}
parameters:
  optimizer.lr: {distribution: log_uniform_values, min: 0.0003, max: 0.005}
  optimizer.name: {values: [adamw, muon]}
command:
  - bash
  - -c
  - >-
    exec python launchers/train_sit.py "${RECIPE:-small}" "data=$DATA" "vae=$VAE"
    "out=runs/sweep/$WANDB_RUN_ID" "wandb.project=$WANDB_PROJECT" "$@"
  - bash
  - ${args_no_hyphens}
