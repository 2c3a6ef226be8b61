#!/usr/bin/env bash
# Builds an sdist, and from that a wheel, into dist/. On Linux the wheel is checked and tagged as manylinux: for glibc
# 2.28 where micromamba can fetch a toolchain, and otherwise for the oldest that this system's compiler allows.
source "$(dirname "$0")/common.sh"

glibc=2.28
policy=auto

use_old_toolchain() {
  local prefix="$cache/glibc-$glibc" machine subdir=64
  machine=$(uname -m)
  [[ $machine == x86_64 ]] || subdir=$machine
  export CXX="$prefix/bin/$machine-conda-linux-gnu-g++"
  [[ -x $CXX ]] || micromamba create -q -y -p "$prefix" -c conda-forge "gxx_linux-$subdir=12" "sysroot_linux-$subdir=$glibc" ||
    die "conda-forge has no toolchain for glibc $glibc. Set CXX to build with another compiler"
  # The system has the headers of Python and of the libraries, but its C library must not come first.
  export CXXFLAGS="-idirafter /usr/include"
  # This compiler would make the extension look for libraries in its own folder.
  "$CXX" -dumpspecs | sed 's/%{!static:-rpath [^}]*}//' >"$prefix/portable.specs"
  # The C++ library of such a system is too old, so the extension carries a private one.
  export LDFLAGS="-specs=$prefix/portable.specs -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
  policy="manylinux_${glibc/./_}_$machine"
}

configure_default
install_extra .venv dist
if [[ $(uname) == Linux && -z ${CXX:-} ]] && has micromamba; then use_old_toolchain; fi
rm -rf dist build/dist
CMAKE_BUILD_PARALLEL_LEVEL=$(job_count) .venv/bin/python -m build --outdir build/dist .
mkdir dist
mv build/dist/*.tar.gz dist/
if [[ $(uname) == Linux ]]; then
  PATH="$PWD/.venv/bin:$PATH" auditwheel repair --plat "$policy" --wheel-dir dist build/dist/*.whl
else
  mv build/dist/*.whl dist/
fi
ls -l dist
