#!/usr/bin/env bash
# Runs an experiment as a Slurm job. Submit it from the checkout, with one task for each GPU:
#   sbatch --nodes=2 --gpus-per-node=4 --ntasks-per-node=4 launch/slurm.sh --config=bscd [FLAG...]
# It saves two minutes before its time limit, and the same command resumes.
#SBATCH --job-name=lamr
#SBATCH --signal=B:TERM@120
set -euo pipefail
# Slurm runs a copy of this file, so $0 does not lead to the checkout.
# shellcheck source=launch/common.sh
source "${SLURM_SUBMIT_DIR:?is not set: submit this script with sbatch}/launch/common.sh"
prepare_environment "$(accelerator_extra)"

# Not a signal to srun, which would kill the tasks before they save.
stop_tasks() { scancel --signal=TERM "$SLURM_JOB_ID"; }
supervise stop_tasks srun "$venv/bin/python" -m lamr_jax.main --distributed "$@"
