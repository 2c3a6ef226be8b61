#!/usr/bin/env bash
# Compares `jit` with CPython on 40,000 generated programs for each named version, or for all. Half run as native code and
# half in the portable tier. No two runs share a program, and SEED moves them all.
source "$(dirname "$0")/common.sh"

export OPENBLAS_NUM_THREADS=1
failed=()
for version in ${*:-$python_versions}; do
  build_for "$version"
  seed=$((${SEED:-0} + ${version#*.} * 40000))
  for native in 1 0; do
    for share in python:6000 loops:3000 nests:1000 draws:1500 containers:1500 numpy:2000 warnings:2000 gradients:2000 transforms:1000 lengths:1000 \
      whole-lengths:500 tensor-lengths:500; do
      kind=${share%:*} programs=${share#*:}
      echo "-- $kind, REPRISE_NATIVE=$native, from seed $seed"
      REPRISE_NATIVE=$native ".venv-$version/bin/python" -X faulthandler tests/capture/fuzz.py \
        --kind "$kind" --programs "$programs" --seed "$seed" || failed+=("$version/$kind/$native")
      ((seed += programs))
    done
  done
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
