#!/usr/bin/env bash
# Runs the benchmarks beside the peers, which get environments of their own unless PEER_PYTHON and TORCH_PYTHON name them.
source "$(dirname "$0")/common.sh"

configure_default

has_modules() {
  "$1" -c 'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))' "${@:2}" 2>/dev/null
}

if [[ -z ${PEER_PYTHON:-} ]]; then
  peers="$cache/peers-$(.venv/bin/python -c 'import sys; print(sys.implementation.cache_tag)')"
  export PEER_PYTHON="$peers/bin/python"
  modules=(autograd diffrax jax numba optimistix optree pandas scipy tqdm)
  if ! has_modules "$PEER_PYTHON" "${modules[@]}"; then
    echo "Installing the peers into $peers"
    has_modules "$PEER_PYTHON" pip || .venv/bin/python -m venv --clear "$peers"
    "$PEER_PYTHON" -m pip install -q "${modules[@]}"
  fi
fi

if [[ -z ${TORCH_PYTHON:-} ]]; then
  export TORCH_PYTHON="$cache/torch/bin/python"
  if ! has_modules "$TORCH_PYTHON" numpy torch; then
    echo "Installing PyTorch into $cache/torch"
    rm -rf "$cache/torch"
    if has micromamba; then # conda-forge's build leaves out gigabytes of GPU libraries.
      micromamba create -q -y -p "$cache/torch" -c conda-forge python=3.13 pytorch-cpu numpy
    else
      .venv/bin/python -m venv "$cache/torch"
      "$TORCH_PYTHON" -m pip install -q numpy torch
    fi
  fi
fi
exec .venv/bin/python benchmarks/report.py "$@"
