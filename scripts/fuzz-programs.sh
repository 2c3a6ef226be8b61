#!/usr/bin/env bash
# Fuzzes the loading and running of exported programs under AddressSanitizer, for some seconds (default 300).
source "$(dirname "$0")/common.sh"

install_library_packages
install_packages clang libclang-rt-dev
require clang++
cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Fuzz \
  -DCMAKE_CXX_FLAGS="-O1 -DNDEBUG -gline-tables-only -fsanitize=address,fuzzer-no-link" -DREPRISE_FUZZERS=ON
cmake --build build/fuzz -j "$(job_count)" --target program_fuzzer
mkdir -p build/fuzz/corpus
build/fuzz/program_fuzzer -max_total_time="${1:-300}" -timeout=20 -artifact_prefix=build/fuzz/ -verbosity=0 \
  -print_final_stats=1 build/fuzz/corpus tests/program/files
