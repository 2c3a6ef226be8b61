#!/usr/bin/env bash
# Cross-compiles for 64-bit Arm, and tests under qemu-user. It needs Debian. The arguments choose among these parts:
#   short         the back end alone against its interpreter, which CI runs
#   engine        the C++ tests and examples
#   python        the tests of capture, loops and NumPy, or those that TESTS names
#   programs      the bits of both tiers on 5,000 generated programs, or as many as PROGRAMS says
#   instructions  how many each tier executes for the loops of benchmarks/loops.py
source "$(dirname "$0")/common.sh"

system=$cache/arm64
python=$system/usr/bin/python
emulator=(qemu-aarch64 -cpu neoverse-n1 -L "$system")

# Unpacks Debian's arm64 packages, and those that they need, in $system. This machine's own are left as they are.
unpack_packages() {
  local stamp=$system/.unpacked-$1 state=$cache/arm64-packages package
  [[ -f $stamp && $(<"$stamp") == "$*" ]] && return
  echo "Unpacking $* for arm64"
  mkdir -p "$system" "$state/lists/partial" "$state/archives/partial"
  : >"$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state"
    -o Dir::State::status="$state/status" -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update || true
  "${apt[@]}" install -y --download-only --no-install-recommends "$@" >/dev/null ||
    die "apt's sources have no arm64 packages of $*"
  for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$system"; done
  rm "$state"/archives/*.deb
  echo "$*" >"$stamp"
}

# Debian's interpreter, with the wheels of NumPy and the rest: Debian 12's own NumPy is too old.
set_up_python() {
  unpack_packages python3 libpython3-dev
  # It passes for the interpreter, so that tests can start others.
  printf '#!/bin/sh\nexec %s -0 "$0" "${0}3" "$@"\n' "${emulator[*]@Q}" >"$python"
  chmod +x "$python"
  local wheels=(numpy scipy pandas matplotlib scikit-learn pytest pytest-xdist hypothesis tqdm chardet) stamp=$system/.wheels
  [[ -f $stamp && $(<"$stamp") == "${wheels[*]}" ]] && return
  configure_default ""
  .venv/bin/python -m pip install -q --upgrade --target "$system/usr/lib/python3/dist-packages" --only-binary :all: \
    --python-version "$("$python" -c 'import sys; print(*sys.version_info[:2], sep=".")')" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 "${wheels[@]}"
  echo "${wheels[*]}" >"$stamp"
}

# build FOLDER TARGET [OPTIONS...]
build() {
  [[ -f $1/build.ninja ]] || cmake -S . -B "$1" -G Ninja --log-level=WARNING --toolchain "$PWD/cmake/aarch64.cmake" \
    -DARM64_SYSTEM="$system" -DREPRISE_TESTS=ON "${@:3}"
  cmake --build "$1" -j "$(job_count)" --target "$2"
}

# The extension goes in a copy of the package.
build_with_python() {
  set_up_python
  local copy=$PWD/build/arm/python
  export OPENBLAS_NUM_THREADS=1
  mkdir -p "$copy"
  tar -C python -c --exclude '*.so' reprise | tar -C "$copy" -x
  echo "$copy" >"$system/usr/lib/python3/dist-packages/reprise.pth"
  build build/arm "$1" -DREPRISE_PYTHON=ON -DPython_EXECUTABLE="$python" -DREPRISE_PACKAGE_DIR="$copy/reprise"
}

test_short() {
  build build/arm-short target_tests
  "${emulator[@]}" build/arm-short/target_tests --gtest_brief=1
}

test_engine() {
  build_with_python all
  # qemu-user itself aborts when a forked child starts a thread.
  GTEST_FILTER=-ThreadPool.WorksInAForkedChild ctest --test-dir build/arm --output-on-failure -j "$(job_count)" --timeout 7200
}

test_python() {
  build_with_python _core
  unset PYTHONDONTWRITEBYTECODE # Compiling is slow under emulation, and many tests start a Python.
  "$python" -m pytest -q -n "$(job_count)" --dist loadfile ${TESTS:-tests/capture tests/numpy}
}

test_programs() {
  build_with_python _core
  local each=$(((${PROGRAMS:-5000} - 1) / $(job_count) + 1))
  seq 0 "$each" $((${PROGRAMS:-5000} - 1)) | xargs -P 0 -n 1 "$python" tests/capture/tiers.py --programs "$each" --seed
}

test_instructions() {
  build_with_python _core
  [[ $(qemu-aarch64 --version) =~ version\ ([0-9]+) ]]
  c++ -O2 -shared -fPIC -DPLUGIN_VERSION=$((BASH_REMATCH[1] < 9 ? 1 : 2)) benchmarks/instruction_counter.cpp -o build/arm/counter.so
  "$python" benchmarks/instructions.py "$PWD/build/arm/counter.so"
}

parts=${*:-engine python programs instructions}
for part in $parts; do [[ $(type -t "test_$part") == function ]] || die "no part is called $part"; done
install_library_packages g++-aarch64-linux-gnu qemu-user
require apt-get aarch64-linux-gnu-g++ qemu-aarch64
unpack_packages libasmjit-dev libgtest-dev libstdc++6
for part in $parts; do
  echo "== Arm: $part"
  "test_$part"
done
