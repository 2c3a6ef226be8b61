#!/usr/bin/env bash
# Fuzzes the loaders of checkpoints and of programs under AddressSanitizer, each for some seconds (default 300).
source "$(dirname "$0")/common.sh"

install_library_packages
install_packages clang libclang-rt-dev
require clang++
cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Fuzz \
  -DCMAKE_CXX_FLAGS="-O1 -DNDEBUG -gline-tables-only -fsanitize=address,fuzzer-no-link" -DREPRISE_FUZZERS=ON
cmake --build build/fuzz -j "$(job_count)" --target checkpoint_fuzzer program_fuzzer

# fuzz NAME EXAMPLES
fuzz() {
  mkdir -p "build/fuzz/$1-corpus"
  "build/fuzz/$1_fuzzer" -max_total_time="$seconds" -timeout=20 -artifact_prefix=build/fuzz/ -verbosity=0 \
    -print_final_stats=1 "build/fuzz/$1-corpus" "$2"
}

seconds=${1:-300}
fuzz checkpoint tests/nn/files
fuzz program tests/program/files
