#!/usr/bin/env bash
# Runs the C++ tests built by Clang (`clang`), or cross-compiled for aarch64 under qemu-user (`arm`).
# Further arguments go to CMake.
source "$(dirname "$0")/common.sh"

install_library_packages
case ${1:-} in
  clang)
    install_packages clang
    require clang++
    options=(-DCMAKE_CXX_COMPILER=clang++)
    ;;
  arm)
    install_packages g++-aarch64-linux-gnu qemu-user googletest
    require aarch64-linux-gnu-g++ qemu-aarch64
    export GTEST_FILTER=-ThreadPool.WorksInAForkedChild # qemu-user itself aborts when a forked child starts a thread.
    options=(--toolchain "$PWD/cmake/aarch64.cmake" -DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON)
    [[ ! -d /usr/src/googletest ]] || options+=(-DFETCHCONTENT_SOURCE_DIR_GOOGLETEST=/usr/src/googletest)
    ;;
  *) die "name a toolchain: clang or arm" ;;
esac
cmake -S . -B "build/$1" -G Ninja --log-level=WARNING -DREPRISE_TESTS=ON "${options[@]}" "${@:2}"
cmake --build "build/$1" -j "$(job_count)"
ctest --test-dir "build/$1" --output-on-failure -j "$(job_count)"
