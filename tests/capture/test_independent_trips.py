"""Loops whose trips run in the lanes of vectors, or on several threads, leave what plain Python does."""

import math
import os
import platform
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from harness import outcome
from observe import heard

import reprise as rp


def stencil(u, out):
    for i in range(1, len(u) - 1):
        out[i] = u[i - 1] - 2 * u[i] + u[i + 1]


def backwards(u, out):
    for i in range(len(u) - 1, 0, -1):
        out[i] = u[i] / u[i - 1]


def guarded(u, out):
    for i in range(len(u)):
        if u[i] > 0.5:
            out[i] = np.sqrt(u[i] - 0.5) / (u[i] - 0.5)


def ordered_sum(u, out):
    total = u[0]
    for i in range(len(u)):
        total += math.sqrt(u[i]) / (1 + u[i])
    out[0] = total


def row_sums(u, out):
    for i in range(len(u)):
        for j in range(40):
            out[i] += u[j] / (u[i] + u[j])


def escape_times(u, out):
    for i in range(len(u)):
        x, steps = u[i], 0
        while x < 1e3:
            x = x * x + 0.3
            steps += 1
        out[i] = steps


def periodic(u, out):
    n = len(u)
    for i in range(n):
        out[i] = u[(i + 1) % n] - u[(i - 2) % COUNT] * u[i]


def clamped(u, out):
    for i in range(len(u)):
        out[i] = u[min(i + 3, len(u) - 1)] - u[max(i - 2, 0)]


def edges(u, out):
    for i in range(len(u)):
        left = u[i - 1] if i > 0 else u[i]
        if i != 500:
            out[i] += left / (u[i] - u[500])


def pairs(u, out):
    for i in range(len(u) // 2):
        out[2 * i], out[2 * i + 1] = u[i] + u[i + 1], u[i] * u[i + 1]


def differences(u, out):
    last = u[0] * u[0]
    for i in range(len(u)):
        root = np.sqrt(np.sqrt(u[i] / (1 + u[i])))
        out[i], last = root - last, root


def nearest(u, out):
    for i in range(len(u)):
        least = math.inf
        for j in range(40):
            gap = abs(u[i] - u[j])
            if gap < least:
                least = gap
        out[i] = least


def rows_of_arrays(u, out):
    for i in range(len(u)):
        out[i] = np.abs(np.sort(u[:50]) / u[i]).max()


COUNT = 1003
IN_LANES = [stencil, backwards, guarded, ordered_sum, row_sums, escape_times]
IN_LANES += [periodic, clamped, edges, pairs, differences, nearest]
SHARED = [row_sums, escape_times, rows_of_arrays]


def numbers(dtype=np.float64, count=COUNT):
    return np.random.default_rng(0).uniform(0.1, 1, count).astype(dtype)


def warmed(f, dtype=np.float64, calls=3):
    jitted = rp.jit(f, strict=True)
    for _ in range(calls):
        jitted(numbers(dtype), np.zeros(COUNT, dtype))
    assert sum(loop.trips for loop in rp.explain(jitted).loops) > COUNT
    return jitted


def effects(f, u, out, action="always"):
    with heard(action) as listener:
        return repr(outcome(f, u, out)), listener.take(), u.tobytes(), out.tobytes()


@pytest.fixture
def three_threads():
    before = rp.get_num_threads()
    rp.set_num_threads(3)
    yield
    rp.set_num_threads(before)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("f", IN_LANES)
def test_lanes_give_the_bits_of_plain_python_and_no_warning(f, dtype):
    seen, wanted = (effects(g, numbers(dtype), np.ones(COUNT, dtype)) for g in (warmed(f, dtype), f))
    assert seen == wanted and not seen[1]


@pytest.mark.parametrize("shift", [-17, -4, -1, 0, 1, 3, 4, 16])
@pytest.mark.parametrize("f", [stencil, backwards, row_sums, periodic, pairs, nearest])
def test_arrays_that_overlap_are_met_in_order(f, shift):
    def run(g):
        line = numbers(count=COUNT + 100)
        return [effects(g, line[40:][:COUNT], line[40 + shift :][:COUNT], "ignore") for _ in range(3)]

    assert run(warmed(f)) == run(f)


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize("place", [50, COUNT - 2])
@pytest.mark.parametrize("f", [backwards, ordered_sum, row_sums, rows_of_arrays])
def test_a_bad_value_stops_in_its_own_trip(f, place, action, three_threads):
    def run(g):
        u = numbers()
        u[place] = -u[0] if f in (ordered_sum, row_sums) else 0
        return effects(g, u, np.ones(COUNT), action)

    wanted = run(f)
    assert wanted[0] != "None" or wanted[1]
    assert run(warmed(f, calls=60)) == wanted


def test_a_search_whose_first_candidate_is_no_find_goes_on():
    jitted = warmed(nearest)
    for place in (0, 700):
        u = numbers()
        u[place] = np.nan
        assert effects(jitted, u, np.ones(COUNT)) == effects(nearest, u, np.ones(COUNT))


def test_an_exception_takes_back_the_later_trips_of_other_threads(three_threads):
    def logs(u, out):
        for i in range(len(u)):
            for j in range(40):
                out[i] += math.log(u[i] + u[j])

    jitted = warmed(logs, calls=60)
    for place in (45, 600, COUNT - 1):
        u = numbers()
        u[place] = -5
        wanted = effects(logs, u, np.ones(COUNT))
        assert "ValueError" in wanted[0]
        assert effects(jitted, u, np.ones(COUNT)) == wanted


@pytest.mark.parametrize("f", SHARED)
def test_threads_change_no_bit(f, three_threads):
    jitted, wanted = warmed(f), effects(f, numbers(), np.ones(COUNT))
    assert all(effects(jitted, numbers(), np.ones(COUNT)) == wanted for _ in range(100))


def test_these_loops_do_use_lanes_and_threads():
    script = """
import sys
from test_independent_trips import *
rp.set_num_threads(2)
for f in dict.fromkeys(IN_LANES + SHARED):
    print("@", f.__name__, file=sys.stderr, flush=True)
    warmed(f, calls=300)
"""
    environment = os.environ | {"REPRISE_PRINT": "copying,share", "PYTHONPATH": str(Path(__file__).parent)}
    text = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    parts = re.split(r"^@ (\w+)\n", text.stderr, flags=re.MULTILINE)
    printed = dict(zip(parts[1::2], parts[2::2], strict=True))
    assert [f.__name__ for f in SHARED if "== share" not in printed[f.__name__]] == []
    assert "== share" not in printed["ordered_sum"]
    if rp.explain(warmed(stencil)).loops[0].native:
        lanes, too_costly = (4, []) if platform.machine() == "x86_64" else (2, [guarded, escape_times, pairs])
        assert [f for f in IN_LANES if f" lanes {lanes}" not in printed[f.__name__]] == too_costly


def lets_another_thread_in(call):
    """Whether a thread that is waiting for the GIL gets it, when CPython would not hand it over by itself."""
    interval, gate, came = sys.getswitchinterval(), threading.Lock(), []
    gate.acquire()
    thread = threading.Thread(target=lambda: came.append(gate.acquire()))
    sys.setswitchinterval(1000)
    try:
        thread.start()
        time.sleep(0.01)
        gate.release()
        for _ in range(40):
            call()
        return bool(came)
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_gil_is_given_up_only_by_a_loop_that_changes_nothing_shared():
    def decay(out):
        for i in range(300_000):
            out[i % 7] = out[i % 7] * 0.5 + 1
        return out

    own, given = rp.jit(lambda: decay(np.zeros(7))), rp.jit(decay)
    shared = np.zeros(7)
    for _ in range(3):
        assert own().tolist() == given(shared).tolist() == [2.0] * 7
    assert any(lets_another_thread_in(own) for _ in range(20))
    assert not lets_another_thread_in(lambda: given(shared))
