#!/usr/bin/env bash
# Lint, types and tests: launch/test.sh [--slow] [PYTEST_ARGUMENT...]
# For another Python or JAX, see common.sh. Tests that need real image sets look in the folder LAMR_TEST_DATA.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
prepare_environment test
cd "$checkout"
PATH=$venv/bin:$PATH

arguments=(--numprocesses=2 --dist=loadfile --durations=10)
for argument in "$@"; do
  if [[ $argument == --slow ]]; then arguments+=(-m ""); else arguments+=("$argument"); fi
done

# The workers, and the commands that tests start, compile many of the same programs.
JAX_COMPILATION_CACHE_DIR=$(mktemp -d)
trap 'rm -rf "$JAX_COMPILATION_CACHE_DIR"' EXIT
export JAX_COMPILATION_CACHE_DIR JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0 JAX_PLATFORMS=${JAX_PLATFORMS:-cpu}

python -c 'import jax, platform; print("Python", platform.python_version(), "with JAX", jax.__version__)'
status=0 # every check runs, so that one run shows all that is wrong
ruff check || status=1
ruff format --check || status=1
mypy || status=1
pytest "${arguments[@]}" || status=1
exit $status
