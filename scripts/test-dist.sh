#!/usr/bin/env bash
# Installs the wheel in dist/, then the last commit, each in a new environment outside the checkout, and runs the demo
# there with no compiler on PATH.
source "$(dirname "$0")/common.sh"

root=$PWD
wheel=$(echo "$root"/dist/*.whl)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

(($(wc -c <"$wheel") < 10000000)) || die "the wheel is not under 10 MB"
for part in py.typed _core.pyi; do
  .venv/bin/python -m zipfile -l "$wheel" | grep "reprise/$part" >/dev/null || die "the wheel lacks $part"
done

# try NAME REQUIREMENT
try() {
  local bin="$scratch/$1/bin"
  echo "== $1"
  "$root/.venv/bin/python" -m venv "$scratch/$1"
  "$bin/python" -m pip install -q "$2"
  "$bin/python" -m pip list --format freeze
  env PATH="$bin" reprise info
  env PATH="$bin" reprise demo --save demo.safetensors | tail -n 3
  env PATH="$bin" reprise inspect "$root/tests/program/files/version1.program"
}

cd "$scratch"
try wheel "$wheel"
CMAKE_BUILD_PARALLEL_LEVEL=$(job_count) try git "git+file://$root"
