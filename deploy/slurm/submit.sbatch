#!/bin/bash
# Runs `dscan submit` as a batch job that continues after preemption or at its time limit. With
# dscan on the PATH:
#   sbatch --gres=gpu:4 --cpus-per-task=32 --mem=128G submit.sbatch node.toml
#   sbatch submit.sbatch pools.toml
#SBATCH --job-name=dscan-submit
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -u
job=${1:?Name a job file: sbatch submit.sbatch JOB.toml}

# Slurm requeues a preempted job by itself. At the time limit it only sends USR1, as asked above.
requeue=false
trap 'requeue=true; kill -TERM "$scan"' USR1
trap 'kill -TERM "$scan"' TERM

dscan submit -- "$job" &
scan=$!
# A signal ends the wait early, while dscan is still saving what it has finished.
until wait "$scan"; status=$?; ! kill -0 "$scan" 2>/dev/null; do :; done

if $requeue && [ "$status" != 0 ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
