"""Programs that parse, tabulate and search, as the scripts round a simulation do."""

from __future__ import annotations

import bisect
import itertools
import random
from collections import OrderedDict, defaultdict
from typing import Any


def read_table(lines: list[str]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for line in lines:
        if line.startswith("#"):
            continue
        site, year, value = line.split(",")
        if value != "NA":
            totals[f"{site.upper()}/{int(year) // 10}"] += float(value)
    return dict(totals)


def evaluate_postfix(tokens: list[str]) -> list[int]:
    stack = [1, 1]
    for token in tokens:
        if token.isdigit():
            stack.append(int(token))
        elif len(stack) > 1:
            b, a = stack.pop(), stack.pop()
            stack.append((a + b if token == "+" else a * b if token == "*" else a - b) % 1009)
    return stack


def cache_misses(pages: list[int]) -> int:
    recent: OrderedDict[int, None] = OrderedDict()
    misses = 0
    for page in pages:
        if page in recent:
            recent.move_to_end(page)
        else:
            misses += 1
            recent[page] = None
            if len(recent) > 40:
                recent.popitem(last=False)
    return misses


def merge_intervals(intervals: list[tuple[float, float]]) -> list[list[float]]:
    merged: list[list[float]] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged


def longest_rise(names: list[str]) -> int:
    tails: list[str] = []
    for name in names:
        place = bisect.bisect_left(tails, name)
        tails[place : place + 1] = [name]
    return len(tails)


def frequent_pairs(baskets: list[set[int]]) -> list[tuple[int, int]]:
    counts: dict[tuple[int, int], int] = {}
    for basket in baskets:
        for pair in itertools.combinations(sorted(basket), 2):
            counts[pair] = counts.get(pair, 0) + 1
    return sorted(counts, key=counts.__getitem__)[-10:]


def flood_fill(rows: list[str]) -> list[int]:
    seen: set[tuple[int, int]] = set()
    sizes = []
    for start in itertools.product(range(len(rows)), range(len(rows[0]))):
        stack, before = [start], len(seen)
        while stack:
            i, j = stack.pop()
            if 0 <= i < len(rows) and 0 <= j < len(rows[0]) and rows[i][j] == "#" and (i, j) not in seen:
                seen.add((i, j))
                stack += [(i + 1, j), (i - 1, j), (i, j + 1), (i, j - 1)]
        sizes.append(len(seen) - before)
    return sizes


def table_row(rng: random.Random) -> str:
    value = "NA" if rng.random() < 0.1 else f"{rng.random():.3f}"
    return "# note" if rng.random() < 0.02 else f"site{rng.randrange(20)},{rng.randrange(1950, 2020)},{value}"


PROGRAMS: list[Any] = [
    (read_table, lambda rng: ([table_row(rng) for _ in range(4000)],)),
    (evaluate_postfix, lambda rng: (rng.choices(["+", "*", "-", "2", "17", "305"], k=15_000),)),
    (cache_misses, lambda rng: ([rng.randrange(60) for _ in range(15_000)],)),
    (merge_intervals, lambda rng: ([(x := 5000 * rng.random(), x + rng.random()) for _ in range(5000)],)),
    (longest_rise, lambda rng: ([f"{rng.random():.5f}" for _ in range(5000)],)),
    (frequent_pairs, lambda rng: ([set(rng.sample(range(40), rng.randint(2, 8))) for _ in range(1000)],)),
    (flood_fill, lambda rng: (["".join(rng.choices("#.", k=60)) for _ in range(60)],)),
]
