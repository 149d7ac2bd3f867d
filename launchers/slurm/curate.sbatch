#!/bin/bash
# Starts a Ray cluster over the allocation and runs one curation command on it:
#
#   sbatch --nodes=4 --cpus-per-task=32 launchers/slurm/curate.sbatch \
#       pairs --rgb DIR --thermal DIR --style NAME --out DATA
#
# The arguments go to `thermalgen curate` unchanged. Submit from an activated environment, in a
# folder that every node sees.
#
#SBATCH --job-name=thermalgen-curate
#SBATCH --ntasks-per-node=1
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address_of() {
    getent ahostsv4 "$(scontrol show node "$1" | grep -oP 'NodeAddr=\K\S+')" | awk 'NR == 1 {print $1}'
}
# Ray's workers take the ports from 10002 to 19999.
cluster=$(address_of "${nodes[0]}"):$((20000 + SLURM_JOB_ID % 10000))

# Ray gets a private home that holds this job's token, without which nobody can join or submit
# work. The empty config file keeps it from asking the clouds' metadata addresses.
home=$(mktemp -d "$PWD/.ray-XXXXXX")
steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true; wait; rm -rf "$home"' EXIT
echo '{}' >"$home/ray_bootstrap_config.yaml"
(umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$home/token")
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=$home/token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
export PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}

start_ray() {
    local node=$1 cores=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}
    shift
    srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$cores" env HOME="$home" \
        ray start --block --node-ip-address="$(address_of "$node")" --num-cpus="$cores" \
        --num-gpus=0 --object-store-memory=200000000 --log-color=false "$@" >/dev/null &
    steps+=($!)
}

count_nodes='import ray, sys
ray.init(sys.argv[1])
sys.exit(sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]))'

wait_for_nodes() {
    for _ in {1..120}; do
        if timeout 20 python -c "$count_nodes" "$cluster" "$1" 2>/dev/null; then return; fi
        kill -0 "${steps[-1]}" 2>/dev/null || break
        sleep 1
    done
    echo "Error: the Ray cluster at $cluster did not reach $1 nodes" >&2
    exit 1
}

start_ray "${nodes[0]}" --head --port="${cluster##*:}" --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
    start_ray "$node" --address="$cluster"
done
wait_for_nodes "${#nodes[@]}"
echo "Ray is up on ${#nodes[@]} nodes."

thermalgen curate "$@" --ray-address "$cluster"
