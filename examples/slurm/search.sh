#!/bin/sh
# One search on a Slurm cluster. Each task of the array does one shard:
#
#   sbatch --wait --array=0-63 search.sh results explore -- ./test
#   unthread report results/*.json
#
# The first argument is a directory that every node can write to. The rest are those of `unthread`.

#SBATCH --job-name=unthread
#SBATCH --array=0-7
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --output=unthread-%A-%a.log
# A minute before the time limit, the shard stops and writes what it has.
#SBATCH --signal=B:TERM@60

set -eu
results=$1
command=$2
shift 2

mkdir -p "$results"
exec "${UNTHREAD:-unthread}" "$command" --shard auto --json -j "${SLURM_CPUS_PER_TASK:-1}" --out "$results" "$@" \
    >"$results/shard-$SLURM_ARRAY_TASK_ID.json"
