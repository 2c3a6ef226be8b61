#!/usr/bin/env bash
# Runs the tests under ASan and UBSan (address), and the threaded ones under TSan (thread). With no argument, both.
# `short` is the part of each that CI runs.
# Each build has its own copy of the package and an environment that imports it, so the one in the checkout is left alone.
source "$(dirname "$0")/common.sh"

configure_default
export ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS="halt_on_error=1 die_after_fork=0 suppressions='$PWD/scripts/tsan.supp'"

# build NAME FLAGS
build() {
  local folder=build/$1
  mkdir -p "$folder/python"
  cp -r python/reprise "$folder/python"
  rm -f "$folder"/python/reprise/*.so
  .venv/bin/python -m compileall -q "$folder/python"
  .venv/bin/python -m venv --without-pip "$folder/venv"
  printf '%s\n' "$PWD/$folder/python" "$PWD"/.venv/lib/python*/site-packages >"$(echo "$folder"/venv/lib/python*/site-packages)/reprise.pth"
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DREPRISE_PYTHON=ON -DREPRISE_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize \
    -DPython_EXECUTABLE="$PWD/.venv/bin/python" -DREPRISE_PACKAGE_DIR="$PWD/$folder/python/reprise" \
    -DCMAKE_CXX_FLAGS="-Og -g1 -fno-omit-frame-pointer -DNDEBUG $2"
  cmake --build "$folder" -j "$(job_count)" --target _core reprise_tests
}

# python_tests NAME RUNTIME ARGUMENTS...: CPython is not built with the sanitizer, so its runtime is loaded first.
python_tests() {
  local runtimes
  runtimes="$("${CXX:-c++}" -print-file-name="$2") $("${CXX:-c++}" -print-file-name=libstdc++.so)"
  LD_PRELOAD=$runtimes PYTHONMALLOC=malloc REPRISE_SANITIZED=1 \
    "build/$1/venv/bin/python" -m pytest -q --capture=sys "${@:3}"
}

address() {
  build address "-fsanitize=address,undefined -fno-sanitize-recover=undefined"
  build/address/reprise_tests --gtest_brief=1
  # CPython does not free everything at exit. tests/system looks for leaks in an ordinary build.
  ASAN_OPTIONS+=:detect_leaks=0 python_tests address libasan.so -n auto --dist loadfile
}

thread() {
  build thread -fsanitize=thread
  build/thread/reprise_tests --gtest_brief=1 --gtest_filter='*Thread*'
  OPENBLAS_NUM_THREADS=1 python_tests thread libtsan.so -k 'thread or intrusion'
}

short() {
  cmake --build build/default -j "$(job_count)" --target short_address_tests short_thread_tests
  build/default/short_address_tests --gtest_brief=1 --gtest_filter='-Random*:VectorMath*'
  build/default/short_thread_tests --gtest_brief=1
}

(($#)) || set -- address thread
for part; do
  [[ $part =~ ^(address|thread|short)$ ]] || die "name address, thread or short, not $part"
  "$part"
done
