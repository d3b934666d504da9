# shellcheck shell=bash
# Shared by the scripts beside it, which source it. It sets $checkout and $venv.
#   LAMR_PYTHON  the interpreter to build on: a command or a path
#   LAMR_JAX     a JAX version, or "newest"
# Each choice of the two has its own environment; with neither it is .venv.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
  echo "$1" >&2
  exit 1
}

find_python() {
  local python
  for python in "$@"; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  fail "Found no Python 3.11 or newer (tried: $*). Name one in LAMR_PYTHON."
}

venv=$checkout/.venv
if [[ -n ${LAMR_PYTHON:-} ]]; then
  find_python "$LAMR_PYTHON" >/dev/null
  venv+=-$("$LAMR_PYTHON" -c 'import sys; print("py%d.%d" % sys.version_info[:2])')
fi
venv+=${LAMR_JAX:+-jax-$LAMR_JAX}

# The extra that this machine's GPU needs, if it has one. CUDA 12 runs on the most drivers.
gpu_extra() {
  if [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]; then echo cuda; fi
}

# prepare_environment [EXTRA]. Once that is installed it needs no network, which a cluster's nodes may lack.
prepare_environment() {
  local extra=${1:-} python wanted jax=()
  local stamp=$venv/installed${extra:+-$extra}
  wanted=$(cat "$checkout/pyproject.toml" "$checkout/setup.py" - <<<"$checkout" | cksum)
  case ${LAMR_JAX:-} in
    "") ;;
    newest) jax=(--upgrade) wanted+=$(date +%F) ;;
    *) jax=("jax==$LAMR_JAX") ;;
  esac
  if [[ -f $stamp && $(<"$stamp") == "$wanted" ]]; then return; fi

  echo "Installing lamr-jax${extra:+[$extra]} in $venv" >&2
  if [[ ! -x $venv/bin/uv ]]; then
    python=${LAMR_PYTHON:-$(find_python python3 python3.13 python3.12 python3.11)}
    "$python" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check uv
  fi
  "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" \
    --editable "$checkout${extra:+[$extra]}" ${jax[@]+"${jax[@]}"}
  echo "$wanted" >"$stamp"
}
