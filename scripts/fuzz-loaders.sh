#!/usr/bin/env bash
# Fuzzes the loaders under ASan and UBSan: each for some seconds (default 300), or only those named after that.
source "$(dirname "$0")/common.sh"

install_library_packages
install_packages clang libclang-rt-dev
require clang++
cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Fuzz \
  -DCMAKE_CXX_FLAGS="-O1 -DNDEBUG -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=undefined" \
  -DREPRISE_FUZZERS=ON
cmake --build build/fuzz -j "$(job_count)" --target checkpoint_fuzzer program_fuzzer

seconds=${1:-300}
loaders=("${@:2}")
((${#loaders[@]})) || loaders=(checkpoint program)
for loader in "${loaders[@]}"; do
  case $loader in
    checkpoint) options=(-dict=tests/fuzzers/checkpoint.dict tests/nn/files) ;;
    program) options=(tests/program/files) ;;
    *) die "name checkpoint or program, not $loader" ;;
  esac
  mkdir -p "build/fuzz/$loader-corpus"
  "build/fuzz/${loader}_fuzzer" -max_total_time="$seconds" -max_len=8192 -timeout=20 -print_funcs=0 -artifact_prefix=build/fuzz/ \
    -verbosity=0 -print_final_stats=1 "build/fuzz/$loader-corpus" "${options[@]}"
done
