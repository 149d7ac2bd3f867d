# Data parallel over every GPU of the machine. On CPUs, add --num_processes N.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
