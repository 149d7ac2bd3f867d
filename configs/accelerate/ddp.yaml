# Data parallel over every GPU of the machine. On CPUs, add --num_processes N.
compute_environment: LOCAL_MACHINE
num_processes: gpu  # torchrun's word for one on each GPU
distributed_type: MULTI_GPU
