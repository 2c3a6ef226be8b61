"""Times each entry of the NumPy table alone, warm, under `jit` and in NumPy: `numpy_calls.py [TEXT...] [--all]`.

It takes the cases of `tests/numpy/table_cases.py` that hold any of the texts. Both sides get one thread.
"""

from __future__ import annotations

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import cmath
import itertools
import math
import re
import runpy
import statistics
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
from markdown import number, ratio, table

import reprise as rp

TABLE = runpy.run_path(str(Path(__file__).parents[1] / "tests/numpy/table_cases.py"))
KINDS = {"real": np.float64, "complex": np.complex128, "integer": np.int64}
SIZES = {"small": 8, "large": 256}  # The rows of a matrix. A vector has as many elements as a matrix, if it can.
GOAL = 0.9
BATCH_SECONDS = 2e-4
NOTICED_SECONDS = 1e-6
SETTLING_CALLS, SETTLING_SECONDS = 3000, 0.1  # Enough for the budget to judge whether a replay pays.

# The work of these is the product of two lengths or is Python's, so their vectors are only as long as a row.
SHORT_VECTORS = re.compile(
    r"\b[mn]\b|outer|meshgrid|diag|vander|convolve|poly|len\(v\)|for |(?<![.\w])(sum|max|sorted)\(|fsum"
)
# These take milliseconds on far fewer rows.
FEWER_ROWS = {r"kron|outer\(v, m|for |tolist|poly": 24, r"eig|svd|pinv|lstsq|cond|rank|qr|apply_along": 72}


class Row(NamedTuple):
    case: str
    size: str
    kind: str
    plain: float  # Seconds.
    jitted: float  # Seconds, less what it costs to enter any jitted function.

    @property
    def speed(self) -> float:
        return self.plain / self.jitted

    @property
    def loss(self) -> float:
        return self.jitted - self.plain


@cache
def operands(kind: str, rows: int, length: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)

    def array(*shape: int) -> np.ndarray:
        if kind == "integer":
            return rng.integers(1, 10, shape)
        phases = 1j * rng.uniform(-1, 1, shape) if kind == "complex" else 0
        return np.exp(rng.uniform(-0.4, 0.4, shape) + phases)  # Their products neither overflow nor vanish.

    return {
        "a": array(rows, rows), "b": array(rows), "v": array(length), "w": array(length),
        "m": array(rows, rows) + 20 * rows * np.eye(rows, dtype=int), "n": array(rows, rows),
        "i": rng.integers(length, size=length), "s": array(1)[0], "f": 0.6,
    }  # fmt: skip


def function_of(case: str, names: list[str]) -> Callable[..., Any]:
    is_statement = case in TABLE["WRITES"] and re.search(r" \S{0,2}= ", case)
    scope = {"np": np, "math": math, "cmath": cmath, "linalg": scipy.linalg, "special": scipy.special}
    exec(f"def case({', '.join(names)}): {case if is_statement else f'return {case}'}", scope)
    return scope["case"]


def race(plain: Callable[..., Any], arguments: list[Any], is_close: bool) -> tuple[float, float]:
    """The least CPU seconds of a call of each. They take turns, and each turn starts from the same values."""
    given = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]

    def seconds(function: Callable[..., Any], count: int) -> float:
        for target, source in zip(given, arguments, strict=True):
            if isinstance(target, np.ndarray):
                target[...] = source
        return timeit.Timer(partial(function, *given), timer=time.thread_time).timeit(count) / count

    first = seconds(plain, 1)
    jitted = rp.jit(plain)
    count = math.ceil(BATCH_SECONDS / max(first if first > BATCH_SECONDS else seconds(plain, 4), 1e-9))
    settling_turns = int(min(SETTLING_CALLS / count, SETTLING_SECONDS / max(first, BATCH_SECONDS))) if is_close else 0
    for _ in range(2 + settling_turns):
        seconds(jitted, count)
    times = [(seconds(plain, count), seconds(jitted, count)) for _ in range(12 if is_close else 2)]
    return min(pair[0] for pair in times), min(pair[1] for pair in times)


def entry_cost() -> float:
    plain, jitted = race(lambda a: a, [np.ones(1)], True)
    return jitted - plain


def measure(case: str, sizes: list[str], kinds: list[str], entry: float) -> Iterator[Row]:
    names = sorted(set(re.findall(r"(?<![.\w\"])[abvwmnisf]\b", case)))
    for size in sizes:
        rows = min([SIZES[size], *(most for pattern, most in FEWER_ROWS.items() if re.search(pattern, case))])
        for kind in kinds if set(names) - {"i", "f"} else kinds[:1]:
            values = operands(kind, rows, rows if SHORT_VECTORS.search(case) else rows * rows)
            for is_close in (False, True):  # One that seems short gets a longer look.
                try:
                    plain, jitted = race(function_of(case, names), [values[name] for name in names], is_close)
                except (TypeError, ValueError, IndexError, OverflowError):  # NumPy does not take such data.
                    break
                row = Row(case, size, kind, plain, max(jitted - entry, jitted / 10))
                if row.speed >= GOAL or is_close:
                    yield row
                    break


def summary(rows: list[Row]) -> str:
    cells = []
    for size, kind in itertools.product(SIZES, KINDS):
        if group := [row for row in rows if (row.size, row.kind) == (size, kind)]:
            speeds, short = [row.speed for row in group], [row for row in group if row.speed < GOAL]
            counts = len(group), len(short), sum(row.loss > NOTICED_SECONDS for row in short)
            means = ratio(statistics.geometric_mean(speeds)), ratio(min(speeds))
            cells.append([f"{size}, {kind}", *map(str, counts), *means])
    return table(["Data", "Cases", f"Under {GOAL}x", "And over 1 us slower", "Mean speed-up", "Least"], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*")
    parser.add_argument("--size", choices=SIZES)
    parser.add_argument("--kind", choices=KINDS)
    parser.add_argument("--all", action="store_true", help="list every case")
    parser.add_argument("--short", action="store_true", help=f"list every case under {GOAL}x, and not only the worst")
    options = parser.parse_args()
    cases = [case for case in TABLE["CASES"] if any(text in case for text in options.texts or [""])]
    if not cases:
        parser.error("no case holds any of these texts")
    rp.set_num_threads(1)
    warnings.showwarning = lambda *_: None
    entry = entry_cost()
    sizes, kinds = [options.size] if options.size else list(SIZES), [options.kind] if options.kind else list(KINDS)
    rows = [row for case in cases for row in measure(case, sizes, kinds, entry)]
    listed = sorted((row for row in rows if options.all or row.speed < GOAL), key=lambda row: row.speed)
    if not (options.texts or options.all or options.short):
        listed = [row for row in listed if row.loss > NOTICED_SECONDS][:12]
    cells = [
        [f"`{r.case}`".replace("|", r"\|"), f"{r.size}, {r.kind}", number(r.plain * 1e6), ratio(r.speed)]
        for r in listed
    ]
    print(summary(rows), f"Entering a jitted function took {entry * 1e9:.0f} ns more than a plain one.", sep="\n\n")
    print("", table(["Case", "Data", "NumPy's microseconds", "Speed-up"], cells), sep="\n")


if __name__ == "__main__":
    main()
