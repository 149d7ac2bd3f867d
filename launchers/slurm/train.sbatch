#!/bin/bash
# Runs any launcher on N nodes, and carries it across time limits and pre-emption:
#
#   sbatch --nodes=4 --gpus-per-node=8 --cpus-per-task=64 --mem=0 launchers/slurm/train.sbatch \
#       --config_file configs/accelerate/zero2.yaml launchers/train_sit.py data=DATA out=RUN
#
# The arguments go to `accelerate launch` unchanged; without --config_file it runs DDP, or for
# one process plain Python.
# Submit from an activated environment. PROCS_PER_NODE defaults to the node's GPUs, or 1.
#
#SBATCH --job-name=thermalgen
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A signal would kill `accelerate launch`, so the first rank, which is on this node, watches for
# a file instead.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export THERMALGEN_STOP_FILE=$scratch/stop
trap 'touch "$THERMALGEN_STOP_FILE"' USR1
# Pre-emption and scancel send TERM to the ranks too. They save, and SLURM decides what follows.
terminated=
trap 'terminated=1' TERM

# The longest wait for a checkpoint. Keep it below the signal's lead time above.
grace=${GRACE_SECONDS:-270}
# torchrun would kill a rank that takes over 30 s to save.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=$grace
processes=$((SLURM_JOB_NUM_NODES * ${PROCS_PER_NODE:-${SLURM_GPUS_ON_NODE:-1}}))
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
address=$(scontrol show node "$head" | grep -oP 'NodeAddr=\K\S+')

options=(--num_machines "$SLURM_JOB_NUM_NODES" --num_processes "$processes" --rdzv_backend static
    --main_process_ip "$address" --main_process_port $((20000 + SLURM_JOB_ID % 10000))
    --deepspeed_multinode_launcher standard)
if ((processes > 1)) && [[ " $* " != *" --"@(config[_-]file|use[_-]deepspeed)* ]]; then
    options+=(--multi_gpu)
fi
# shellcheck disable=SC2016  # Each node expands its own number.
launch=(bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' bash "${options[@]}")
if ((processes == 1)) && [[ ${1:-} != --* ]]; then
    # `accelerate launch` kills a lone process 5 s after a signal, too soon for a large save.
    launch=(python)
fi

# Since SLURM 22.05, srun does not inherit --cpus-per-task.
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-}
[[ $SRUN_CPUS_PER_TASK ]] || unset SRUN_CPUS_PER_TASK
srun --kill-on-bad-exit=1 "${launch[@]}" "$@" &
job=$!

deadline=
while kill -0 "$job" 2>/dev/null; do
    sleep 1 || true
    if [[ -e $THERMALGEN_STOP_FILE ]]; then
        deadline=${deadline:-$((SECONDS + grace))}
        if ((SECONDS >= deadline)) && [[ ! $terminated ]]; then
            echo "No checkpoint within $grace s; requeueing to continue from the last one."
            scontrol requeue "$SLURM_JOB_ID"
            exit
        fi
    fi
done

status=0
wait "$job" || status=$?
[[ ! $terminated ]] || exit "$status"
record=$(SLURM_TIME_FORMAT=standard scontrol show job "$SLURM_JOB_ID" || true)
# The first rank writes "stopped" into the file when it stops with steps left to do.
if ((status == 0)) && [[ -s $THERMALGEN_STOP_FILE ]]; then
    echo "Saved before the time limit; requeueing."
    scontrol requeue "$SLURM_JOB_ID"
# In a GraceTime only the ranks get TERM, and SLURM would take their exit for a failure.
elif ((status != 0)) && [[ $record == *" PreemptTime="[0-9]* ]]; then
    echo "Pre-empted; requeueing."
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
