"""Counts the instructions of a call of each of `loops.py` on both tiers, under qemu-user. See scripts/test-arm.sh."""

import os
import statistics
import subprocess
import sys

from loops import LOOPS

import reprise as rp

MOST_SHARE = 0.2


def mark_calls() -> None:
    """The plugin prints a count at each `getppid`: one for all before a call, and one for the call."""
    for job in LOOPS.values():
        for native in "01":
            os.environ["REPRISE_NATIVE"] = native
            function, arguments = job(None)
            jitted = rp.jit(function)
            for _ in range(3):
                jitted(*arguments)
            os.getppid()
            jitted(*arguments)
            os.getppid()
            assert {loop.native for loop in rp.explain(jitted).loops} == {native == "1"}


def main(plugin: str) -> int:
    environment = os.environ | {"QEMU_PLUGIN": plugin, "REPRISE_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    counts = [int(line) for line in subprocess.check_output([sys.executable, __file__], env=environment).split()]
    print("| Loop | Portable | Native | Share |\n| --- | --- | --- | --- |")
    shares = []
    for name, portable, native in zip(LOOPS, counts[1::4], counts[3::4], strict=True):
        shares.append(native / portable)
        print(f"| `{name}` | {portable:,} | {native:,} | {shares[-1]:.3f} |")
    mean = statistics.geometric_mean(shares)
    print(f"Geometric mean: {mean:.3f}")
    return 0 if mean < MOST_SHARE else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if sys.argv[1:] else mark_calls())
