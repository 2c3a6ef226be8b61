#!/usr/bin/env bash
# Builds an sdist, and from that a wheel, into dist/. On Linux the wheel is checked and tagged as manylinux.
source "$(dirname "$0")/common.sh"

configure_default
install_extra .venv dist
rm -rf dist build/dist
CMAKE_BUILD_PARALLEL_LEVEL=$(job_count) .venv/bin/python -m build --outdir build/dist .
mkdir dist
mv build/dist/*.tar.gz dist/
if [[ $(uname) == Linux ]]; then
  PATH="$PWD/.venv/bin:$PATH" auditwheel repair --wheel-dir dist build/dist/*.whl
else
  mv build/dist/*.whl dist/
fi
ls -l dist
