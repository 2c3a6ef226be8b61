"""Times the workloads side by side: `run.py reprise jax torch_compile [--only mlp_small,lstm]`.

Every (system, workload) pair runs in a fresh process with empty compile caches. Results are
checked against the last system named. PEER_PYTHON and TORCH_PYTHON name the peers' environments.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from classic_kernels import KERNELS
from loops import LOOPS
from systems import SYSTEMS
from workloads import HAS_LOOP, SIZES, WORKLOADS, convolution

Row = dict[str, Any]


def norms(result: Any) -> list[float]:
    if isinstance(result, dict):
        return [n for key in sorted(result) for n in norms(result[key])]
    if isinstance(result, (tuple, list)):
        return [n for item in result for n in norms(item)]
    return [float(np.linalg.norm(np.asarray(result).astype(np.float64).ravel()))]


def measure(system_name: str, workload: str, size: str, seconds: float) -> Row:
    system = SYSTEMS[system_name]()
    if workload in LOOPS:
        function, args = LOOPS[workload](system)
    elif workload in KERNELS:
        function, args = KERNELS[workload](system.independent_range)
    else:
        function, args = (WORKLOADS | {"convolution": convolution})[workload](system, SIZES[size])
    run, wait = system.jit(function), system.wait

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            wait(run(*args))
        return (time.perf_counter() - start) / calls

    warm_up = timed(1) + timed(1) + timed(1)  # three calls, so that compiling late is counted too
    estimate = timed(1)
    calls = max(1, int(seconds / 15 / (timed(20) if estimate < 1e-3 else estimate)))
    batches = 15 if estimate < seconds / 5 else 3
    steady = statistics.median(timed(calls) for _ in range(batches))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"warm_up_ms": warm_up * 1e3, "call_us": steady * 1e6, "peak_mb": peak, "norms": norms(run(*args))}


def launch_settings(system: str) -> tuple[str, dict[str, str]]:
    """The Python that has a system, and the environment in which it does its best."""
    env = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    python = sys.executable if system.startswith("reprise") else env.get("PEER_PYTHON", sys.executable)
    if system.startswith("torch"):
        python = env.get("TORCH_PYTHON", python)
        env.setdefault("OMP_PROC_BIND", "true")  # Some kernels otherwise leave its threads to spin on one core.
        # conda-forge's build does not link what it compiles with its maths library, and so gives up vector code.
        if sleef := next(Path(python).parents[1].glob("lib/libsleef.so*"), None):
            env["LD_PRELOAD"] = str(sleef)
    return python, env


def measure_in_process(system: str, workload: str, seconds: float, limit: float, size: str = "usual") -> Row:
    python, env = launch_settings(system)
    command = [python, __file__, system, "--only", workload, "--size", size, "--seconds", str(seconds), "--child"]
    return run_child(command, env, limit)


def run_child(command: list[str], env: dict[str, str], limit: float) -> Row:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        env = env | {"TMPDIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache, "XDG_CACHE_HOME": cache}
        try:
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=limit)
        except subprocess.TimeoutExpired:
            return {"error": f"no result in {limit:.0f} s"}
    if done.returncode:
        return {"error": (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1][:100]}
    return json.loads(done.stdout.splitlines()[-1])


def agrees(row: Row, reference: Row) -> bool:
    ours, theirs = row["norms"], reference["norms"]
    return len(ours) == len(theirs) and all(math.isclose(a, b, rel_tol=1e-3) for a, b in zip(ours, theirs, strict=True))


def compare(systems: Iterable[str], workload: str, seconds: float, limit: float, size: str = "usual") -> dict[str, Row]:
    """A row for each system. A result that differs from that of the last system to finish is an error."""
    names = [system for system in systems if system != "jax_scan" or workload in HAS_LOOP]
    rows = {name: measure_in_process(name, workload, seconds, limit, size) for name in names}
    reference = next((row for row in reversed(rows.values()) if "error" not in row), {})
    for row in rows.values():
        if "error" not in row and not agrees(row, reference):
            row["error"] = "WRONG RESULT"
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="+", choices=SYSTEMS)
    parser.add_argument("--only", default=",".join(WORKLOADS), help="workload names, 'loops' or 'kernels'")
    parser.add_argument("--size", default="usual", choices=SIZES)
    parser.add_argument("--seconds", type=float, default=1.5, help="timing budget for one pair")
    parser.add_argument("--limit", type=float, default=600, help="seconds before one pair is given up")
    parser.add_argument("--json", help="also write the rows to this file")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.systems[0], options.only, options.size, options.seconds)))
        return 0

    table = {}
    print(f"{'workload':17}{'system':15}{'first 3 calls ms':>17}{'per call us':>13}{'peak MB':>9}")
    for workload in {"loops": LOOPS, "kernels": KERNELS}.get(options.only, options.only.split(",")):
        table[workload] = compare(options.systems, workload, options.seconds, options.limit, options.size)
        for name, row in table[workload].items():
            text = row.get("error") or f"{row['warm_up_ms']:17.1f}{row['call_us']:13.2f}{row['peak_mb']:9.0f}"
            print(f"{workload:17}{name:15}{text}", flush=True)
    if options.json:
        with open(options.json, "w") as file:
            json.dump(table, file)
    return int(any("error" in row for rows in table.values() for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
