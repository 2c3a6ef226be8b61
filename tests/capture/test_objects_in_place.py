"""A linked loop reads and writes CPython's own tables and numbers, and nothing can tell."""

import gc
import heapq
import types
import weakref

import numpy as np
import pytest
from harness import same_as_python

import reprise as rp

N = 1200


def trips(function):
    return sum(loop.trips for loop in rp.explain(function).loops)


def scatter(i):
    return (i * 7919 + 13) % 1009


def links_and_agrees(program, make):
    def scenario(jit):
        f, states = jit(program), [make() for _ in range(4)]
        return [(f(*state), state) for state in states]

    (function,) = same_as_python(scenario)
    assert trips(function) > N, rp.explain(function)


class Body:
    def __init__(self, x):
        self.x, self.count = x, 0


class Slotted:
    __slots__ = ("count", "x")
    __init__ = Body.__init__


def with_own_dict(x):
    body = Body(x)
    body.__dict__ = {"count": 0, "x": x}
    return body


def with_many_attributes(x):
    body = Body(x)
    vars(body).update((f"a{k}", k) for k in range(40))
    return body


@pytest.mark.parametrize("number", [float, np.float64])
@pytest.mark.parametrize(
    "new", [Body, Slotted, with_own_dict, with_many_attributes, lambda x: types.SimpleNamespace(x=x, count=0)]
)
def test_a_number_that_others_refer_to_is_never_overwritten(new, number):
    def stir(bodies, rows):
        for i in range(N):
            body = bodies[scatter(i) % 5]
            body.x += 0.25
            body.count += 77
            rows[i % 2][i % 3] = body.x

    def scenario(jit):
        f, start, seen = jit(stir), number(1) / 3, []
        bodies, rows = [new(start) for _ in range(5)], [[start] * 3 for _ in range(2)]
        for _ in range(3):
            f(bodies, rows)
            seen.append([[(body.x, body.count) for body in bodies], [*rows[0], *rows[1]]])
        return start, seen

    (function,) = same_as_python(scenario)
    assert trips(function) > 2 * N


@pytest.mark.parametrize(
    "key",
    [
        lambda i: i % 9 - 4,
        lambda i: (i % 9 - 4) * (2**61 - 1) // 2,
        lambda i: np.int64(i % 9) - 4,
        lambda i: (i % 4 - 2, i % 3),
        lambda i: (i % 2, np.int64(i % 3), -1),
        lambda i: i % 9 / 2,
        lambda i: f"k{i % 9}",
    ],
)
def test_keys_find_what_cpython_finds(key):
    def count(table, members):
        hits = 0
        for i in range(N):
            k = key(scatter(i))
            table[k] = table.get(k, 0) + 1
            if k in members:
                hits += 1
            if i % 50 == 49:
                del table[k]
        return hits

    equals = [-1, -2.0, True, np.int32(2), 2**61 - 1, (0, 1.0), (-1, 0), (-2, 0), (1, 1, -2), (0, 2, -1), "k3"]
    links_and_agrees(count, lambda: (dict.fromkeys(equals, 0), set(equals)))


def test_tuples_and_strs_last_while_a_variable_or_a_list_has_them():
    def spell(queue, words):
        kept, best, line = [], queue[0], "-"
        for i in range(N):
            entry = queue.pop()
            line = f"{words[i % 3]}{line}" if len(line) < 9 else words[i % 2]
            queue.append((i * 1000, line, (line, i / 3)))
            if i % 400 == 5:
                best = entry
            if line > "b" and line != "βeta":
                kept.append(line)
        return kept, best

    links_and_agrees(spell, lambda: ([(0, "", ("", 0.5))], ["a", "βeta", "é"]))


def test_a_cycle_that_a_loop_closes_through_a_dict_is_collected():
    @rp.jit
    def tie(tables, owners):
        for i in range(N):
            tables[i][0] = owners[i]

    tables = [{0: 1.5} for _ in range(N)]
    owners = [Slotted(table) for table in tables]
    witnesses = [Body(0.0) for _ in owners]
    for owner, witness in zip(owners, witnesses, strict=True):
        owner.count = witness
    references = list(map(weakref.ref, witnesses))
    tie(tables, owners)
    del tables, owners, witnesses, owner, witness
    gc.collect()
    assert trips(tie) > N // 2 and not any(reference() for reference in references)


@pytest.mark.parametrize(
    "item", [lambda i: scatter(i) / 7, lambda i: (float(scatter(i) % 20), i), lambda i: (np.float64(i % 99) / 4, "x")]
)
def test_a_deep_heap_has_cpythons_order(item):
    def churn(heap):
        taken = []
        for i in range(N):
            taken.append(heapq.heappushpop(heap, item(i + 200)))
            heapq.heappush(heap, item(i))
            taken.append(heapq.heappop(heap))
        return taken

    links_and_agrees(churn, lambda: (sorted(map(item, range(200))),))


def test_a_loop_may_begin_a_set_with_one_member():
    def wander(steps):
        total = 0
        for i in range(N):
            seen = {(0, 0)}
            seen.add((steps[i % 3], i % 2))
            total += len(seen)
        return total, list(seen)

    links_and_agrees(wander, lambda: ([0, 1, 2],))
