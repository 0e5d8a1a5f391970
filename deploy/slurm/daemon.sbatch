#!/bin/bash
# usage: sbatch daemon.sbatch [KRYLOVD_FLAG]...
# A daemon with one rank for each GPU, for clients anywhere on the cluster. It writes krylovd-JOB.connection into the
# folder of submission, admits the key from `krylovctl keygen --admin`, and drains five minutes before its time is up.
#SBATCH --job-name=krylovd
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=8:00:00
#SBATCH --signal=USR2@300
set -euo pipefail

connection=$SLURM_SUBMIT_DIR/krylovd-$SLURM_JOB_ID.connection
keys=${KRYLOVD_KEY:-${XDG_CONFIG_HOME:-$HOME/.config}/krylovd/key}.pub

exec srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit \
    krylovd --device gpu --listen "${KRYLOVD_LISTEN:-*:0}" --authorized-keys "$keys" --connection-file "$connection" "$@"
