#!/usr/bin/env bash
# Runs the C++ tests built by Clang. The arguments go to CMake.
source "$(dirname "$0")/common.sh"

install_library_packages clang
require clang++
cmake -S . -B build/clang -G Ninja --log-level=WARNING -DREPRISE_TESTS=ON -DCMAKE_CXX_COMPILER=clang++ "$@"
cmake --build build/clang -j "$(job_count)"
ctest --test-dir build/clang --output-on-failure -j "$(job_count)"
