#!/usr/bin/env bash
# Runs an experiment on all of this machine's GPUs, or else its CPU: launch/gpu.sh --config=bscd [FLAG...]
set -euo pipefail
# shellcheck source=launch/environment.sh
source "$(dirname "$0")/environment.sh"
prepare_environment "$(gpu_extra)"
# With exec, a SIGTERM meant for this script reaches the run, which saves.
exec "$venv/bin/python" -m lamr_jax.main "$@"
