#!/bin/bash
# One cell of a sweep for each task of an array. `horolab sweep FILE --cells true` lists the indices.
#   sbatch --array 0-23 docs/examples/sweep.sbatch FILE --data.root DIR
# Submitting it again skips the finished runs and resumes the others.
#SBATCH --ntasks 1
#SBATCH --gpus 1
#SBATCH --cpus-per-task 8
#SBATCH --time 12:00:00
#SBATCH --signal B:USR1@300

exec .venv/bin/horolab sweep "$@" --index "$SLURM_ARRAY_TASK_ID"
