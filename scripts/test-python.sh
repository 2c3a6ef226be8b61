#!/usr/bin/env bash
# Runs the Python tests on each named CPython version, taken from PATH or else from conda-forge.
# Each has its own environment and build folder; ccache shares the engine's objects between them.
source "$(dirname "$0")/common.sh"

find_python() {
  local prefix="$cache/py$1"
  if "python$1" -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null; then
    echo "python$1"
    return
  fi
  if [[ ! -x $prefix/bin/python ]]; then
    has micromamba || die "CPython $1 is missing. Put python$1 (with headers and venv) or micromamba on PATH."
    micromamba create -q -y -p "$prefix" -c conda-forge "python=$1" >&2 || die "conda-forge has no CPython $1"
  fi
  echo "$prefix/bin/python"
}

for version; do
  echo "== CPython $version"
  python=$(find_python "$version")
  configure "$python" ".venv-$version" "build/py$version"
  cmake --build "build/py$version" -j "$(job_count)" --target _core
  ".venv-$version/bin/python" -m pytest -q -n auto --dist loadfile
done
