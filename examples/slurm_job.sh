#!/bin/bash
# sbatch slurm_job.sh CONFIG [OPTION...]: the least that a long run needs of a job script.
# `fp64sim sbatch` writes a fuller one, which asks Slurm for the time left.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Naming the backend makes a broken driver an error. The walltime is a little under the job's.
srun --mpi=pmix --kill-on-bad-exit=0 --wait=60 fp64sim run --backend cuda --walltime 11:55:00 "$@"
status=$?

# 75 means "stopped, with a checkpoint", from which the next job continues.
if ((status == 75)); then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
