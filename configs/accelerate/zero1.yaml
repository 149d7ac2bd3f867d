# DeepSpeed ZeRO-1: the ranks split the optimizer state.
# Batch sizes, clipping and precision come from the recipe. On CPUs, add --num_processes N.
compute_environment: LOCAL_MACHINE
num_processes: gpu  # torchrun's word for one on each GPU
distributed_type: DEEPSPEED
deepspeed_config:
  zero_stage: 1
  deepspeed_multinode_launcher: standard
