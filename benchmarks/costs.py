"""What Reprise costs the rest of a machine: its import, an idle pool, and a second process."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from markdown import number, table
from run import measure_in_process

import reprise as rp

IMPORT = "import numpy, time; start = time.perf_counter(); import reprise; print(time.perf_counter() - start)"


def import_seconds() -> float:
    return statistics.median(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(9))


def idle_cpu_seconds() -> float:
    x = rp.ones((512, 512))
    x @ x
    time.sleep(0.5)  # NumPy's own threads spin for a while after its import.
    before = time.process_time()
    time.sleep(1)
    return time.process_time() - before


def slowdown_beside_another(workload: str) -> float:
    def microseconds(seconds: float) -> float:
        return measure_in_process("reprise", workload, seconds, limit=60)["call_us"]

    alone = microseconds(1)
    with ThreadPoolExecutor(2) as executor:
        return statistics.mean(executor.map(microseconds, (2, 2))) / alone


def main() -> None:
    rows = [
        ["`import reprise`, after NumPy's import", number(import_seconds() * 1e3, " ms")],
        ["CPU time of an idle pool, in one second", number(idle_cpu_seconds() * 1e3, " ms")],
    ]
    for workload in ("gelu", "mlp_large", "transformer"):
        slowdown = number(slowdown_beside_another(workload), "x")
        rows.append([f"`{workload}` in two processes at once, against one; sharing explains 2x", slowdown])
    print(table(["Case", "Cost"], rows))


if __name__ == "__main__":
    main()
