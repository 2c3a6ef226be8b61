#!/usr/bin/env bash
# Checks the format, lint and types of all code. Runs every tool before it fails.
source "$(dirname "$0")/common.sh"

configure_default
install_packages clang-format clang-tidy
require clang-format clang-tidy
install_extra .venv lint

sources() { git ls-files -z --cached --others --exclude-standard "$@"; }
cpp_format() { sources '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror; }
cpp_lint() { .venv/bin/python scripts/tidy.py; }
cpp_layers() { .venv/bin/python scripts/layers.py; }
python_format() { .venv/bin/ruff format --check; }
python_lint() { .venv/bin/ruff check; }
python_types() { .venv/bin/mypy; }

failed=()
for check in python_format python_lint python_types cpp_format cpp_layers cpp_lint; do
  echo "== $check"
  "$check" || failed+=("$check")
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
