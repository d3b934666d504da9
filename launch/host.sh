#!/usr/bin/env bash
# Runs an experiment on all of this machine's GPUs, or else its CPU: launch/host.sh --config=bscd [FLAG...]
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
prepare_environment "$(accelerator_extra)"
# With exec, a SIGTERM meant for this script reaches the run, which saves.
exec "$venv/bin/python" -m lamr_jax.main "$@"
