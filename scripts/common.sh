# shellcheck shell=bash
# What the set-up scripts share. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache="${XDG_CACHE_HOME:-$HOME/.cache}/reprise"
python_versions="3.11 3.12 3.13 3.14 3.15"
export PIP_DISABLE_PIP_VERSION_CHECK=1

die() {
  echo "error: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

is_installed() { [[ $(dpkg-query -W -f '${Status}' "$1" 2>/dev/null) == *"ok installed" ]]; }

# Installs those of the Debian packages that are missing and that the distribution has. Where it cannot, it says so
# and carries on: `require` then names whatever is really needed.
install_packages() {
  has apt-get || return 0
  local package missing=() available=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! has sudo; then
      echo "Without root or sudo, these packages cannot be installed: ${missing[*]}" >&2
      return 0
    fi
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]}"
  "${apt[@]}" update || true
  for package in "${missing[@]}"; do
    if [[ $(apt-cache policy "$package") =~ Candidate:\ [0-9] ]]; then available+=("$package"); fi
  done
  "${apt[@]}" install -y --no-install-recommends "${available[@]}" >/dev/null ||
    echo "These packages could not be installed: ${available[*]}" >&2
}

require() {
  local program missing=()
  for program; do has "$program" || missing+=("$program"); done
  ((${#missing[@]} == 0)) || die "install these programs, then try again: ${missing[*]}"
}

# install_library_packages [OTHERS...]
install_library_packages() {
  [[ $(uname -m) != aarch64 ]] || set -- libasmjit-dev "$@"
  install_packages g++ cmake ninja-build ccache git libhwy-dev libxbyak-dev libeigen3-dev nlohmann-json3-dev \
    libgtest-dev "$@"
  require "${CXX:-c++}" cmake ninja
}

default_python() {
  local candidate
  for candidate in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  die "Reprise needs CPython 3.11 or newer with its headers. Install one, or name it: PYTHON=/path/to/python make"
}

# install_extra VENV [EXTRA]: installs the package's requirements and those of one extra of pyproject.toml, and makes the
# environment import the package from this checkout. CMake builds the extension in place, so pip compiles nothing.
install_extra() {
  local stamp="$1/.installed-${2:-}" wanted
  wanted="$PWD $(cksum <pyproject.toml)"
  [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
  echo "Installing Python packages into $1"
  "$1/bin/python" -m pip install -q -e ".${2:+[$2]}" \
    --config-settings wheel.cmake=false --config-settings editable.mode=inplace
  echo "$wanted" >"$stamp"
}

# configure PYTHON VENV BUILD [EXTRA]: prepares the system packages, a virtual environment and a build folder. With the
# extra `test`, that includes what only the tests need.
configure() {
  local python=$1 venv=$2 build=$3 extra=${4:-}
  install_library_packages python3-dev python3-venv ${extra:+graphviz openmpi-bin}
  if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
    [[ -n $python ]] || python=$(default_python)
    "$python" -m venv --clear "$venv"
  fi
  install_extra "$venv" "$extra"
  if [[ ! $build/build.ninja -nt $venv/pyvenv.cfg ]]; then
    rm -f "$build/CMakeCache.txt"
    cmake -S . -B "$build" -G Ninja --log-level=WARNING -DREPRISE_PYTHON=ON -DREPRISE_TESTS=ON \
      -DPython_EXECUTABLE="$PWD/$venv/bin/python"
  fi
}

configure_default() { configure "" .venv build/default "${1-test}"; }

job_count() { nproc 2>/dev/null || getconf _NPROCESSORS_ONLN; }

find_python() {
  local prefix="$cache/py$1"
  if "python$1" -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null; then
    echo "python$1"
    return
  fi
  if [[ ! -x $prefix/bin/python ]]; then
    has micromamba || die "CPython $1 is missing. Put python$1 (with headers and venv) or micromamba on PATH."
    micromamba create -q -y -p "$prefix" -c conda-forge "python=$1" >&2 || die "conda-forge has no CPython $1"
  fi
  echo "$prefix/bin/python"
}

# build_for VERSION: builds the extension for a CPython from PATH or else from conda-forge, with .venv-VERSION to run it.
# ccache shares the engine's objects between versions.
build_for() {
  local python
  echo "== CPython $1"
  python=$(find_python "$1")
  configure "$python" ".venv-$1" "build/py$1" test
  cmake --build "build/py$1" -j "$(job_count)" --target _core
}
