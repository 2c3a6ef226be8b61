#!/usr/bin/env bash
# Sets up .venv and build/default, then builds the named CMake target.
source "$(dirname "$0")/common.sh"

configure_default
cmake --build build/default -j "$(job_count)" --target "$1"
# As pip does. Where PYTHONDONTWRITEBYTECODE is set, every import would otherwise compile the package again.
.venv/bin/python -m compileall -q python
