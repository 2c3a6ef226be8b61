#!/usr/bin/env bash
# Runs the benchmarks beside the peers, which get an environment of their own unless PEER_PYTHON names one.
source "$(dirname "$0")/common.sh"

if [[ -z ${PEER_PYTHON:-} ]]; then
  peers="$cache/peers-$(.venv/bin/python -c 'import sys; print(sys.implementation.cache_tag)')"
  export PEER_PYTHON="$peers/bin/python"
  if ! "$PEER_PYTHON" -c 'import autograd, jax, optree' 2>/dev/null; then
    echo "Installing the peers into $peers"
    .venv/bin/python -m venv --clear "$peers"
    "$PEER_PYTHON" -m pip install -q autograd jax optree
  fi
fi
exec .venv/bin/python benchmarks/report.py "$@"
