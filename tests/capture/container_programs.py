"""Writes random programs whose linked loops change containers and the objects in them."""

from loop_programs import LoopWriter

FRAME = """
import bisect, heapq, itertools
from collections import Counter, defaultdict, deque

import numpy as np

TRIPS = 9


class Agent:
    def __init__(self, level, state="S"):
        self.level, self.state = level, state


def set_free(value):
    return value


def fresh():
    global Q, RING, STACK, HEAP, SORTED, TABLE, SEEN, COUNTS, GROUPS, GRID, PEOPLE, ROW, CHIEF, ARRAYS, PAIR
    Q, RING, STACK, HEAP, SORTED = deque([1.0, 2.0, 3.0]), deque([0, 1], 4), [3, 1, 4, 1, 5], [(0.5, "a", 0)], [1, 5]
    TABLE, SEEN, COUNTS, GROUPS = {{0: 1.0, "a": 2.0, (0, 1): 3.0}}, {{1, (0, 0)}}, Counter(), defaultdict(list)
    GRID, PEOPLE = [[0.5 * (p + q) for q in range(3)] for p in range(4)], [Agent(1.0 * p) for p in range(5)]
    ROW, CHIEF = [1.0, 2.0, 4.0], Agent(7.0)
    ARRAYS, PAIR = [np.full(2, 0.5 * p) for p in range(12)], [np.zeros(2), np.ones(2)]


def f(x, n, items, table, box, k=1, *, flag=True, mode=None):
    i, j, c, s, word, key, row, who, made, e = 0, 1, k, 0.5, "a", (0, 1), ROW, CHIEF, [0.0], np.ones(2)
    try:
{body}
        return c, s, word, key, e, {result}
    finally:
        people = [(p.level, p.state, p is who, p is CHIEF) for p in (*PEOPLE, who, CHIEF)]
        rows = [(r[:], r is row, r is ROW, r is made) for r in (*GRID, row, ROW, made)]
        arrays = [(a.tolist(), a is e, a is PAIR[0]) for a in (*ARRAYS, *PAIR)]
        LOG.append(repr((Q, RING, STACK, HEAP, SORTED, TABLE, SEEN, COUNTS, GROUPS, people, rows, arrays)))


fresh()
x, n, items, table, box = rp.asarray([0.5, -1.0, 2.0]), 2, [4, 1, 0.5], {{'a': 3, 'c': 1}}, Derived(1)
k, flag, mode = 1, True, None
"""


class ContainerWriter(LoopWriter):
    frame = FRAME
    reset = "fresh()"
    places = {
        "int": ["c", "COUNTS[<key>]", "STACK[<int> % 3]", "RING[-1]"],
        "real": ["s", "<agent>.level", "<row>[<int> % 3]", "ROW[1]", "TABLE[0]", "Q[0]"],
        "text": ["word", "<agent>.state"],
        "agent": ["who", "PEOPLE[<int> % 5]"],
        "row": ["row", "GRID[<int> % 4]"],
    }
    atoms = {
        "int": ["i", "j", "i", "j", "1", "-3", "k", "len(Q)", "len(TABLE)", "len(HEAP)"],
        "real": ["0.5", "-2.0", "G1"],
        "text": ["'a'", "'S'", "'abc'[i % 3]"],
        "agent": ["CHIEF", "PEOPLE[j % 5]"],
        "row": ["ROW", "GRID[j % 4]"],
        "array": ["ARRAYS[i % 12]", "PAIR[j % 2]"],
        "key": ["i % 5", "j", "word", "key", "(i % 2, j % 3)", "'a'", "0"],
        "bool": ["flag", "i % 3 == 0", "j > 4", "bool(Q)", "who is CHIEF", "row is GRID[1]"],
        "count": ["TRIPS", "TRIPS + k", "i % 5", "12"],
    }
    expressions = {
        "int": """
            (<int> + <int>) | (<int> * <int> % 97) | len(GROUPS[<key>]) | bisect.bisect(SORTED, <int>) | len(SEEN) | RING[<int> % 2]
            bisect.bisect_left(SORTED, <real>) | (STACK.pop() if len(STACK) > 3 else 0) | len(made) | COUNTS.get(<key>, 2)
            (STACK.pop(<int> % 3) if len(STACK) > 3 else 1) | sum(STACK) % 99 | max(SORTED, default=0) | sum(STACK[-2:]) % 9
        """,
        "real": """
            (<real> + <real>) % 64 | (<real> - <int>) | TABLE.get(<key>, 0.25) | (Q.popleft() if len(Q) > 1 else 1.0) | Q[-1]
            (HEAP[0][0] if HEAP else 0.0) | TABLE.setdefault(<key>, <real>) | made[<int> % len(made)] | sum(<row>) % 8
            min(<real>, <int>, <real>) | sorted([<real>, 1, <real>])[1] | float(<array>[<int> % 2]) | max(made)
        """,
        "text": "f'k{<int> % 4}' | (<text> if <bool> else <text>) | (<text> + 'x')[:2]",
        "agent": "Agent(<real>, <text>) | (<agent> if <bool> else <agent>)",
        "row": "[<real>, <real>, 1.0] | <row>[:] | (<row> if <bool> else <row>)",
        "array": "ARRAYS[<int> % 12] | PAIR[<int> % 2] | e",
        "key": "<int> % 7 | <text> | (<int> % 3, <text>)",
        "bool": "(<real> < <real>) | (<key> in TABLE) | (<key> in SEEN) | (<int> in STACK) | (<text> == <text>) | (<agent> is <agent>) | (not <bool>)",
        "any": "<int> | <real> | <text> | <key>",
    }
    statements = """
        <int!> = <int> % 1000 | <int!> += 1 | <real!> = <real> | <real!> += <real> % 4 | <text!> = <text> | <agent!> = <agent>
        <row!> = <row> | key = <key> | Q.append(<real>) | Q.appendleft(<real>) | Q.rotate(<int> % 3) | RING.append(<int>)
        STACK.append(<int>) | STACK.insert(<int>, <int>) | heapq.heappush(HEAP, (<real>, <text>, <int>)) | bisect.insort(SORTED, <int>)
        s, word, c = heapq.heappop(HEAP) if HEAP else (s, word, c) | TABLE[<key>] = <real> | TABLE.pop(<int> % 4 + 1, None)
        SEEN.add(<key>) | SEEN.discard(<key>) | GROUPS[<key>].append(<any>) | made.append(<real>) | made = [<real>] | e = e * 0.5 + <real>
        e = <array> | PAIR[<int> % 2] = <array> / 2 | PAIR[<int> % 2][0] = <real> | STACK[1 : <int> % 5] = STACK[1 : <int> % 5][::-1]
    """
    rare = """
        raise Failure(<int>) | return <any> | print(<int>) | s = Q.pop() | del TABLE[<key>] | SEEN.remove(<key>) | c = STACK[i * 3]
        heapq.heappush(HEAP, (HEAP[0][0], None, 0)) | c = c % 5 * 3**39 + 1 | e = e * 1e200 | SORTED.clear() | del STACK[<int> % 5]
        s = heapq.heapreplace(HEAP, (<real>, 'b', i))[0] | s = <int> | c = SEEN.pop() == 1 | <array>[1] += 1
    """
    loops = (
        "for i in range(<count>):\n LOOP",
        "for j in range(<count>):\n LOOP",
        "for i in range(TRIPS):\n for j in range(<count>):\n  LOOP\n LOOP",
        "for i in range(TRIPS):\n for who in PEOPLE:\n  LOOP",
        "for i in range(TRIPS):\n for j, s in enumerate(GRID[i % 4]):\n  LOOP",
        "for i in range(TRIPS):\n for key in COUNTS:\n  c += COUNTS[key]\n LOOP",
        "for i in range(TRIPS):\n for s in Q:\n  c += s > 1\n LOOP",
        "for i, j in itertools.product(range(TRIPS), (2, 5)):\n LOOP",
        "for i, j in itertools.combinations(range(TRIPS // 2), 2):\n LOOP",
        "fuel = TRIPS\nwhile fuel > 0 and (fuel > 5 or <bool>):\n fuel, i = fuel - 1, fuel\n LOOP",
    )
    blocks = (
        *loops[:2],
        *["if <bool>:\n SAME", "if <bool>:\n SAME\nelse:\n SAME"] * 3,
        "try:\n SAME\nexcept LookupError:\n BODY",
    )
    changes_between_calls = """
        TRIPS = 14 | TRIPS = 0 | TRIPS = 23 | TRIPS += 1 | G1 = 1.5 | G1 = 2 | k = 3 | flag = not flag | GRID[1] = ROW
        GRID[2] = GRID[0] | PEOPLE[1] = CHIEF | PEOPLE[2] = PEOPLE[3] | STACK = SORTED | GROUPS[0] = STACK | ARRAYS[3] = PAIR[0]
    """
