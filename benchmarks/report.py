"""Runs the benchmarks, prints their tables, and writes them into the manual and the README.

PEER_PYTHON names a Python that has the peers of scripts/bench.sh, and TORCH_PYTHON one that has PyTorch.
`make bench` sets both up.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

import comparisons
from classic_kernels import KERNELS
from loops import LOOPS
from markdown import replace_section
from run import launch_settings
from whole_programs import PROGRAMS
from workloads import WORKLOADS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
# By part: the workloads that it compares, or else the page that takes what the script of its name prints.
COMPARED = {
    "programs": PROGRAMS,
    "workloads": tuple(WORKLOADS),
    "sweep": comparisons.SWEPT,
    "loops": tuple(LOOPS),
    "kernels": tuple(KERNELS),
}
SCRIPTS = dict.fromkeys(
    (
        "simulation",
        "loop_transforms",
        "long_gradients",
        "lengths",
        "products",
        "numpy_calls",
        "costs",
        "transforms",
        "capture",
        "never_slower",
        "scaling",
    ),
    PAGE,
) | {"modules": ROOT / "docs/nn.md"}


def run_part(part: str, runner: comparisons.Runner, only: list[str] | None) -> tuple[str, dict[Path, str]]:
    """Returns its Markdown, and what it has for other files."""
    if part in SCRIPTS:
        script = Path(__file__).with_name(f"{part}.py")
        env = launch_settings("reprise")[1]
        done = subprocess.run([sys.executable, script], env=env, stdout=subprocess.PIPE, text=True)
        if done.returncode != 0:
            runner.problems.append(f"{script.name} failed")
        return done.stdout, {}
    names = [name for name in COMPARED[part] if only is None or name in only]
    if part == "workloads":
        results = comparisons.run_workloads(runner, names)
        return comparisons.describe_workloads(results), {ROOT / "README.md": comparisons.headline(results)}
    if part != "programs":
        return getattr(comparisons, part)(runner, names), {}
    results = {name: runner.compare_program(name) for name in names}
    picture = "![Reprise's speed-up over the port of each program](docs/speed.svg)"
    return comparisons.describe_programs(results), {
        ROOT / "README.md": f"{comparisons.programs_headline(results)}\n\n{picture}",
        ROOT / "docs/speed.svg": comparisons.draw_chart(results),
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads = sorted({name for names in COMPARED.values() for name in names})
    parser.add_argument("--parts", nargs="+", choices=[*COMPARED, *SCRIPTS], default=[*COMPARED, *SCRIPTS])
    parser.add_argument("--only", nargs="+", choices=workloads, help="run these workloads alone, and write no file")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="leave these out, and write no file")
    parser.add_argument("--patient", action="store_true", help="let the peers try to compile `ode` unrolled")
    parser.add_argument("--seconds", type=float, default=1, help="timing budget for one system on one workload")
    parser.add_argument("--limit", type=float, default=150, help="seconds before one such pair is given up")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    left_out = set(options.without)
    if not os.environ.get("TORCH_PYTHON"):
        print("TORCH_PYTHON is not set, so PyTorch is left out and no file is written.", file=sys.stderr)
        left_out |= {"torch_compile", "torch_eager"}
    runner = comparisons.Runner(options.seconds, options.limit, left_out, options.patient)
    for part in options.parts:
        if options.only and not set(options.only) & set(COMPARED.get(part, ())):
            continue
        problems_before = len(runner.problems)
        text, others = run_part(part, runner, options.only)
        print(f"\n## {part.capitalize()}\n\n{text}", flush=True)
        if options.only or left_out or len(runner.problems) > problems_before:
            continue
        for path, content in ({SCRIPTS.get(part, PAGE): text} | others).items():
            if path.suffix == ".svg":
                path.write_text(content, "utf-8")
            else:
                replace_section(path, part, content)
    for problem in runner.problems:
        print(f"error: {problem}", file=sys.stderr)
    return int(bool(runner.problems))


if __name__ == "__main__":
    sys.exit(main())
