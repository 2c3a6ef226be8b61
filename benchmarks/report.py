"""Runs every benchmark and prints the Markdown tables of docs/performance.md.

PEER_PYTHON names a Python that has jax, autograd and optree; `make bench` sets one up.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from run import agrees, measure_in_process
from workloads import HAS_LOOP, WORKLOADS

Row = dict[str, Any]
Table = dict[str, dict[str, Row]]

SYSTEMS = ("reprise", "reprise_eager", "jax", "jax_scan", "autograd")
OTHER_BENCHMARKS = {
    "Modules": "modules.py",
    "Matrix products": "products.py",
    "Trees and transforms": "transforms.py",
    "Capture": "capture.py",
}


def measure(workload: str, seconds: float, limit: float) -> dict[str, Row]:
    rows = {}
    for system in SYSTEMS:
        if system != "jax_scan" or workload in HAS_LOOP:
            print(f"{workload} on {system}", file=sys.stderr)
            rows[system] = measure_in_process(system, workload, seconds, limit)
    reference = rows["autograd"]
    for row in rows.values():
        if "error" not in row and ("error" in reference or not agrees(row, reference)):
            row["error"] = "its results could not be confirmed by autograd's"
    return rows


def best(rows: dict[str, Row], system: str, figure: str) -> float | None:
    """For JAX, the better of the function as written and its `lax.scan` form."""
    forms = ("jax", "jax_scan") if system == "jax" else (system,)
    return min((rows[form][figure] for form in forms if form in rows and "error" not in rows[form]), default=None)


def number(value: float | None, unit: str = "") -> str:
    if value is None:
        return "none"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f}{unit}"


def print_table(title: str, table: Table, figure: str, ours: str, peers: tuple[str, ...]) -> None:
    def print_row(*cells: str) -> None:
        print(f"| {' | '.join(cells)} |")

    print(f"\n## {title}\n")
    print_row("Workload", ours, *peers, *(f"{peer} / {ours}" for peer in peers))
    print_row("---", *["---:"] * (1 + 2 * len(peers)))
    all_ratios = []
    for workload, rows in table.items():
        own, *others = (best(rows, system, figure) for system in (ours, *peers))
        ratios = [other / own if own and other else None for other in others]
        all_ratios.append(ratios)
        print_row(f"`{workload}`", number(own), *map(number, others), *(number(ratio, "x") for ratio in ratios))
    means = [statistics.geometric_mean(column) if all(column) else None for column in zip(*all_ratios, strict=True)]
    print_row("Geometric mean", *[""] * (1 + len(peers)), *(number(mean, "x") for mean in means))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, help="run these workloads and nothing else")
    parser.add_argument("--seconds", type=float, default=1.5, help="timing budget for one system on one workload")
    parser.add_argument("--limit", type=float, default=60, help="seconds before one such pair is given up")
    options = parser.parse_args()
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They can only slow NumPy down.
        os.environ.pop(variable, None)

    table = {workload: measure(workload, options.seconds, options.limit) for workload in options.only or WORKLOADS}
    print_table("Microseconds per call", table, "call_us", "reprise", ("jax", "autograd"))
    print_table("Microseconds per call, without `jit`", table, "call_us", "reprise_eager", ("autograd",))
    print_table("Milliseconds for the first three calls", table, "warm_up_ms", "reprise", ("jax",))
    print_table("Peak memory in MB", table, "peak_mb", "reprise", ("jax",))

    failed = False
    for workload, rows in table.items():
        for system, row in rows.items():
            if "error" in row:
                print(f"\n`{workload}` on {system}: {row['error']}.")
                failed |= system.startswith("reprise")
    for title, script in () if options.only else OTHER_BENCHMARKS.items():
        print(f"\n## {title}\n", flush=True)
        failed |= subprocess.run([sys.executable, Path(__file__).with_name(script)]).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
