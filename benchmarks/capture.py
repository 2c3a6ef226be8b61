"""What capture costs: how often it records, how many regions it makes, and its overhead where it cannot help."""

from __future__ import annotations

import io
import itertools
import json
import random
import re
import timeit
import zlib
from collections.abc import Callable
from typing import Any

import reprise as rp


def recordings_of_a_changing_step(calls: int) -> int:
    count = 0

    @rp.jit(strict=True)
    def step(w: rp.Tensor, rate: float) -> rp.Tensor:
        nonlocal count
        count += 1
        return w - rate / (1 - 0.9**count) * rp.grad(lambda w: rp.sum(rp.tanh(w) ** 2))(w)

    w = rp.linspace(-1, 1, 64)
    for call in range(calls):
        w = step(w, 0.01 * 0.999**call)
    return step.stats.recordings


def regions_of_independent_branches(branches: int, convert: Callable[[list[float]], Any]) -> int:
    lines = [f"    if c[{k}] > 0: x = x * 0.5 + {k}" for k in range(branches)]
    scope: dict[str, Any] = {}
    exec("\n".join(["def f(x, c):", *lines, "    return x"]), scope)
    f, generator = rp.jit(scope["f"], strict=True), random.Random(0)
    for _ in range(1000):
        f(rp.ones(4096), convert([generator.uniform(-1, 1) for _ in range(branches)]))
    return len(rp.explain(f).regions)


def uncapturable() -> dict[str, Callable[[], Any]]:
    generator, sink, sizes = random.Random(0), io.StringIO(), itertools.cycle(range(1, 500))

    def log() -> None:
        sink.seek(0)
        print("step", 1, file=sink)

    def peek(a: int = 1) -> int:
        return len(locals()) + sum(range(20))

    return {
        "a loop of native calls": lambda: sum(zlib.crc32(b"abc", k) + generator.random() for k in range(200)),
        "one print": log,
        "json and re": lambda: re.sub("a", "b", json.dumps({"a": [1, 2, 3]})),
        "locals()": peek,
        "a new shape on every call": lambda: rp.ones(next(sizes)).sum(),
    }


def warm_ratio(function: Callable[[], Any]) -> tuple[float, float]:
    """Seconds per plain call, and the jitted call's time over that. The two are timed in turns."""
    jitted = rp.jit(function)
    timeit.timeit(jitted, number=2000)
    rounds = [(timeit.timeit(function, number=500), timeit.timeit(jitted, number=500)) for _ in range(15)]
    plain, captured = (sorted(times)[len(times) // 2] for times in zip(*rounds, strict=True))
    return plain / 500, captured / plain


def main() -> None:
    print("| Case | Result |\n| --- | ---: |")
    print(f"| Recordings in 1,000 calls, with a new rate and count on each | {recordings_of_a_changing_step(1000)} |")
    for source, convert in (("a tensor", rp.asarray), ("a list of floats", list)):
        print(f"| Regions for 20 independent `if`s on {source} | {regions_of_independent_branches(20, convert)} |")
    print("\n| Code that cannot be captured | Plain Python (us) | jit / plain, once warm |\n| --- | ---: | ---: |")
    for name, function in uncapturable().items():
        seconds, ratio = warm_ratio(function)
        print(f"| {name} | {seconds * 1e6:.2f} | {ratio:.2f}x |")


if __name__ == "__main__":
    main()
