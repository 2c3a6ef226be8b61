"""Runs `jit` on programs of a usual size and of ten times that. A ratio well above 10 is growth faster than linear."""

from __future__ import annotations

import heapq
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from markdown import number, table

import reprise as rp

Program = Callable[[], Any]
SETTLING_CALLS = 3


def define(parameters: str, lines: Iterable[str], **scope: Any) -> Any:
    exec("\n    ".join([f"def f({parameters}):", *lines]), scope)
    return rp.jit(scope["f"])


def operations(n: int) -> Program:
    f, x = define("x", ["x = x * 0.5 + x[::-1]"] * (n // 2) + ["return x"]), rp.ones(8)
    return lambda: f(x)


def guards(n: int) -> Program:
    f = define("x", [f"x += g{k}" for k in range(n)] + ["return x"], **{f"g{k}": k for k in range(n)})
    return lambda: f(0)


def arguments(n: int) -> Program:
    f, given = rp.jit(lambda *xs: [x * 2 for x in xs]), [rp.ones(4) for _ in range(n)]
    return lambda: f(*given)


def leaves(n: int) -> Program:
    f = rp.jit(rp.grad(lambda tree: sum(leaf.sum() for leaf in rp.tree.leaves(tree))))
    tree = {f"w{k}": rp.ones(4) for k in range(n)}
    return lambda: f(tree)


def written_objects(n: int) -> Program:
    @rp.jit
    def f(boxes: list[dict[str, Any]]) -> None:
        for box in boxes:
            box["w"] -= 0.1
            box["steps"] += 1

    boxes = [{"w": rp.ones(4), "steps": 0} for _ in range(n)]
    return lambda: f(boxes)


def changing_items(n: int) -> Program:
    f, generator = rp.jit(lambda numbers: rp.asarray(numbers) * 2), np.random.default_rng(0)
    return lambda: f(generator.random(n).tolist())


def heap_items(n: int) -> Program:
    @rp.jit
    def f(names: list[str], heap: list[str]) -> None:
        for name in names:
            heapq.heappush(heap, name)

    names = [str(k) for k in range(n)]
    return lambda: f(names, [])


def appended_items(n: int) -> Program:
    @rp.jit
    def f(x: Any) -> list[Any]:
        path = []
        for i in range(n):
            x = x * 0.5 + i
            path.append((i, x))
        return path

    return lambda: f(np.ones(3))


def branches(n: int) -> Program:
    f = define("x, c", [f"if c[{k}] > 0: x = x * 0.5 + {k}" for k in range(n)] + ["return x"])
    signs = np.random.default_rng(0).normal(size=n)
    return lambda: [f(rp.ones(4096), rp.asarray(side)) for side in (signs, -signs)]


def breaks(n: int) -> Program:
    f = define("x", ["x = x * 0.5 + 1; id(x)"] * n + ["return x"])
    return lambda: f(rp.ones(4096))


def depth(n: int) -> Program:
    def descend(x: Any, left: int) -> Any:
        return descend(x * 0.5 + 1, left - 1) if left else x

    f = rp.jit(lambda x, trips: [descend(x, n) for _ in range(trips)])
    return lambda: f(rp.ones(4), 1000)


def functions(n: int) -> Program:
    jitted = [rp.jit(lambda x, k=k: x * k) for k in range(n)]
    return lambda: [f(rp.ones(4)) for f in jitted]


def loops(n: int) -> Program:
    f = define("x", ["for i in range(3000): x[i % 4] += 1"] * n)
    return lambda: f(np.ones(4))


def nesting(n: int) -> Program:
    heads = [f"{' ' * level}for i{level} in range({3000 if level == n - 1 else 1}):" for level in range(n)]
    f = define("x", [*heads, f"{' ' * n}x[0] += 1"])
    return lambda: f(np.ones(4))


def loop_variables(n: int) -> Program:
    body = [f" xs[{k}][i % 4] += 1" for k in range(n)]
    f, xs = define("xs", ["for i in range(3000):", *body]), [np.ones(4) for _ in range(n)]
    return lambda: f(xs)


CASES: dict[str, tuple[Callable[[int], Program], int]] = {
    "Operations in a region": (operations, 1000),
    "Guards": (guards, 1000),
    "Arguments": (arguments, 300),
    "Leaves of a tree, under `grad`": (leaves, 200),
    "Objects that are written to": (written_objects, 300),
    "Changing numbers in a list": (changing_items, 2000),
    "Items pushed onto a heap": (heap_items, 500),
    "Items appended in a linked loop": (appended_items, 10_000),
    "Branches": (branches, 20),
    "Breaks": (breaks, 50),
    "Depth of calls in a loop": (depth, 50),
    "Jitted functions": (functions, 200),
    "Loops in a row": (loops, 10),
    "Nested loops": (nesting, 2),
    "Arrays in one loop": (loop_variables, 20),
}


def measure(name: str, size: int) -> tuple[float, float, int]:
    """CPU seconds for the first calls and for a warm one, and by how many bytes the peak memory grows."""
    rp.set_num_threads(1)
    make, _ = CASES[name]
    make(2)()  # What the first recording of a process sets up is not to count.
    program = make(size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def seconds() -> float:
        start = time.process_time()
        program()
        return time.process_time() - start

    first, warm = (total(seconds() for _ in range(SETTLING_CALLS)) for total in (sum, min))
    unit = 1 if sys.platform == "darwin" else 1024
    return first, warm, unit * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak)


def main() -> None:
    least_bytes = 2**20  # Less than this is lost in what the allocators keep.
    heads = ["What grows", "Size", "First calls (ms)", "x10", "Warm call (ms)", "x10", "Peak (MB)", "x10"]
    rows = []
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for name, (make, size) in CASES.items():
            if sys.argv[1:] and make.__name__ not in sys.argv[1:]:
                continue
            usual, large = (pool.apply(measure, (name, size * factor)) for factor in (1, 10))
            rows.append([name, f"{size:,}"])
            for small, big, unit, least in zip(usual, large, (1e3, 1e3, 2**-20), (0, 0, least_bytes), strict=True):
                rows[-1] += [number(small * unit), number(big / small, "x") if small > least else ""]
    print(table(heads, rows))


if __name__ == "__main__":
    main()
