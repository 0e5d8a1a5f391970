#!/bin/bash
# usage: sbatch with-simulation.sbatch PROGRAM [ARGUMENT]...
# Runs a simulation on the job's tasks and, beside it, a daemon with one rank for each GPU. The job ends with the
# simulation, and with its status. KRYLOVD_FLAGS holds further flags for the daemon.
#SBATCH --job-name=simulation
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=16
#SBATCH --exclusive
#SBATCH --time=8:00:00
set -euo pipefail
: "${1:?name the program of the simulation}"

# Every node must be able to read this folder.
folder=$(mktemp -d "$SLURM_SUBMIT_DIR/krylovd-$SLURM_JOB_ID.XXXXXX")
export KRYLOVD_SERVER=$folder/connection KRYLOVD_KEY=$folder/key
step=(srun --overlap --kill-on-bad-exit --mpi="${SLURM_MPI_TYPE:-pmix}")

finish() {
    [[ ! -e $KRYLOVD_SERVER ]] || krylovctl stop || :
    rm -rf "$folder"
}
trap finish EXIT

# On one node, a socket that admits only this user saves the cost of encryption.
if ((SLURM_JOB_NUM_NODES == 1)); then
    access=(--listen "ipc://@${folder##*/}")
else
    krylovctl keygen --admin >/dev/null
    access=(--listen "${KRYLOVD_LISTEN:-*:0}" --authorized-keys "$KRYLOVD_KEY.pub")
fi

# With --exclusive, SLURM_GPUS_ON_NODE counts all of the node's GPUs. The request reads [TYPE:]COUNT,...
gpus=0
IFS=, read -ra requests <<<"${SLURM_GPUS_PER_NODE:-$SLURM_GPUS_ON_NODE}"
for request in "${requests[@]}"; do
    gpus=$((gpus + ${request##*:}))
done

read -ra flags <<<"${KRYLOVD_FLAGS:-}"
"${step[@]}" --ntasks=$((SLURM_JOB_NUM_NODES * gpus)) --ntasks-per-node="$gpus" --cpu-bind=none \
    krylovd --device gpu "${access[@]}" --connection-file "$KRYLOVD_SERVER" "${flags[@]}" </dev/null &
daemon=$!
until [[ -e $KRYLOVD_SERVER ]]; do
    kill -0 $daemon 2>/dev/null || { echo "The daemon did not start." >&2 && exit 1; }
    sleep 0.2
done

"${step[@]}" "$@"
krylovctl stop
wait $daemon
