"""Loops close, are linked into native code, and stay Python."""

import collections
import math
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from harness import outcome, same_as_python
from numpy.testing import assert_allclose, assert_array_equal

import reprise as rp

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from loops import LOOPS

N = 5000
RATE = 0.5
Point = collections.namedtuple("Point", "x y")


def trips(function):
    return sum(loop.trips for loop in rp.explain(function).loops)


def linked(scenario, least=N // 2):
    """Turn a scenario into a test that it matches Python with no break, mostly in linked loops."""

    def test():
        for function in same_as_python(scenario):
            assert trips(function) >= least, rp.explain(function)

    return test


def thrice(function, *args):
    return [outcome(function, *args) for _ in range(3)]


def ramp(count=N):
    return np.arange(count) % 7 - 2.0


@linked
def test_dicts_that_differ_only_in_their_int_keys(jit):
    @jit
    def f(count):
        table, total = {0: 0.0}, 0.0
        for i in range(count):
            total += table.get(0, 2.0) + table.get(1000, 3.0) * 2
            table = {0: total % 7} if i % 3 == 2 else {1000: total % 5}
        return total, table

    return thrice(f, N)


def test_vectors_that_come_to_cross_are_copied_in_numpys_order():
    def f(target, source):
        for i in range(N + 1):
            target[1] = source[1 :: i % 3 + 1][:6]

    jitted = rp.jit(f)
    for shares in (False, False, True, True, False):
        seen, wanted = ramp(48).reshape(8, 6), ramp(48).reshape(8, 6)
        for function, target in ((jitted, seen), (f, wanted)):
            function(target, target.reshape(-1) if shares else ramp(48))
        assert_array_equal(seen, wanted)
    assert trips(jitted) > N


def test_a_loop_that_writes_several_int_keys_of_a_dict():
    def f(count, table):
        for i in range(count):
            for _ in range(i % 5):
                for _ in range(count + 1):
                    table[i] = 1
            table["b"] += table["b"]

    jitted, seen, wanted = rp.jit(f), {"b": 2.0}, {"b": 2.0}
    for count in (9, 10, 11, 11, 11, 11):
        jitted(count, seen), f(count, wanted)
        assert seen == wanted
    assert trips(jitted) > 0


@linked
def test_python_numbers(jit):
    def f(n):
        total, x, bits = 0, 0.5, 1
        for i in range(n):
            total += i * i % 7 - i // 3
            x = math.sin(x) + abs(x - i) / (i + 1) + max(x, 0.25) ** 1.5 % 1
            bits = (bits << 1 ^ i) & 1023
        return total, x, bits

    return thrice(jit(f), N)


@linked
def test_while_with_break_and_continue(jit):
    def f(n):
        longest = 0
        for start in range(1, n):
            if start % 5 == 0:
                continue
            value, steps = start, 0
            while True:
                value = value // 2 if value % 2 == 0 else 3 * value + 1
                steps += 1
                if value == 1:
                    break
            longest = max(longest, steps)
        return longest

    return thrice(jit(f), 4000)


@linked
def test_an_int_that_outgrows_64_bits(jit):
    def f(n):
        power = 1
        for i in range(n):
            power = power * 3 if i > n - 60 else power ^ i
        return power

    return thrice(jit(f), N)


@linked
def test_a_variable_that_changes_type(jit):
    def f(x):
        best, total = None, 0
        for value in x:
            total += value
            if best is None or total > best:
                best = total
        return best, total

    return thrice(jit(f), ramp())


@linked
def test_complex_numbers(jit):
    def f(n):
        z, size = 0j, 0.0
        for i in range(n):
            z = z * z + complex(-0.25, i % 2 / 8)
            size += z.real * z.imag
        return z, size

    return thrice(jit(f), N)


@linked
def test_elements_slices_and_computed_indices(jit):
    def f(a, order):
        for i in range(1, len(order)):
            a[order[i]] += a[i - 1] % 3
            a[i % 9 : 9] -= a[i % 9 + 1 : 10] // 4
            a[: i % 3] = 1
        return a[-1]

    a = ramp()
    return thrice(jit(f), a, np.arange(N) * 7 % N), a


@linked
def test_rows_zip_enumerate_and_reversed(jit):
    def f(a, b):
        total = 0.0
        for i, (row, weight) in enumerate(zip(a, b)):
            row *= weight
            total += row[1] * i
        for i in reversed(range(len(b))):
            total -= b[i]
        return total

    a = ramp(3 * N).reshape(N, 3)
    return thrice(jit(f), a, ramp()), a


@linked
def test_names_share_arrays_afterwards_as_they_would(jit):
    def f(u, v, n):
        kept = u
        for i in range(n):
            u, v = v, u
            u += 1
            fresh = u * 2
            if i % 4 == 1:
                kept = fresh
            tail = kept[1:]
        return u, v, kept, fresh, tail

    u, v, g = np.zeros(3), np.ones(3), jit(f)
    results = [g(u, v, N + extra) for extra in range(3)]
    return results, [tail.base is kept for _, _, kept, _, tail in results], u, v


@linked
def test_arguments_that_overlap(jit):
    def f(a, b):
        for i in range(1, len(a)):
            a[i] = b[i - 1] % 5 + 1

    g, x, y = jit(f), ramp(N + 1), ramp(N + 1)
    for a, b in ((x[1:], y[1:]), (x[1:], x[:-1]), (y[:-1], y[1:]), (x[1:], y[1:])):
        g(a, b)
    return x, y


@linked
def test_appends_keep_order_identity_and_later_writes(jit):
    def f(log, n):
        x, states = np.zeros(2), [0.0]
        for i in range(n):
            x = x + 1
            log.append((i, x))
            log.append({"at": Point(i, len(states))})
            x[0] = -i
            states.append(states[-1] + 0.5)
        return states, x is log[-2][1]

    log = []
    return thrice(jit(f), log, 1000), log[::97], len(log)


@linked
def test_attributes_globals_and_cells(jit):
    class Body:
        __slots__ = ("__dict__", "count")

        def push(self, force):
            self.speed = self.speed + force * RATE
            self.count += 1

    body, total = Body(), 0

    def f(n):
        nonlocal total
        for i in range(n):
            body.push(i % 3)
            total += body.count % 2

    body.speed, body.count, g = np.zeros(2), 0, jit(f)
    thrice(g, N)
    Body.push = lambda self, force: None
    return thrice(g, N), body, total


@linked
def test_generators(jit):
    def levels(x):
        level = 0.0
        for i in range(len(x)):
            level += x[i]
            yield level

    def f(x):
        return sum(level % 4 for level in levels(x))

    return thrice(jit(f), ramp())


@linked
def test_a_list_of_numbers(jit):
    def f(values):
        mean = 0.0
        for count, value in enumerate(values, 1):
            mean += (value - mean) / count
        return mean

    values, g = ramp().tolist(), jit(f)
    first = thrice(g, values)
    values[3000] = 7
    return first, g(values)


@linked
def test_tensors(jit):
    def f(x, n):
        history = rp.zeros((n, 2))
        for t in range(n):
            x = x / 2 if x.sum() > 4 else x + 1
            history[t] = x
        return history[::100]

    return thrice(jit(f), rp.ones(2), N)


@linked
def test_grad_inside_a_loop(jit):
    slope = rp.grad(lambda w: (w * w).sum())

    def f(w, n):
        for _ in range(n):
            w = w - 0.0001 * slope(w)
        return w

    return thrice(jit(f), rp.ones(2), N)


@pytest.mark.parametrize("fault", ["a[i] = a[i + 1000]", "a[0] = 1 / (i - 9000)", "a[0] = math.sqrt(8999 - i)"])
def test_an_error_leaves_the_writes_and_the_traceback_of_python(fault):
    def scenario(jit):
        scope = {"math": math}
        exec(f"def f(a, b):\n for i in range(len(a)):\n  b[i] = i\n  {fault}\n  b[i] = -i", scope)
        g = jit(scope["f"])
        return [(outcome(g, a, b), a, b) for a, b in ((ramp(10_000), np.zeros(10_000)) for _ in range(3))]

    linked(scenario, 3 * 8990)()


def test_a_rare_break_leaves_the_rest_linked():
    def scenario(jit):
        def f(x):
            total = 0.0
            for i in range(len(x)):
                total += x[i]
                if i % 1000 == 0:
                    print(i, total)
            return total

        return thrice(jit(f), ramp())

    (function,) = same_as_python(scenario, strict=False)
    assert function.stats.breaks == 15 and trips(function) > 2 * N


def test_another_trip_count_is_not_another_recording():
    f = rp.jit(lambda x, n: sum(x * i for i in range(n)))
    for n in (3, 4, 900, 17, 5, 2000):
        assert_array_equal(f(np.ones(2), n), n * (n - 1) / 2)
    assert f.stats.recordings == 2


def test_another_number_of_rows_is_not_another_recording():
    @rp.jit
    def f(rows):
        total = np.zeros(2)
        for row in rows:
            total += row
        return total

    for n in range(3000, 3050):
        assert_array_equal(f(np.ones((n, 2))), n)
    assert f.stats.recordings <= 2


def test_a_history_as_long_as_the_loop_is_not_another_recording():
    def f(x, n):
        history = np.empty((n + 1, 2))
        history[0] = x
        for t in range(n):
            history[t + 1] = history[t] / 2 + 1
        return history, history[-1, 0]

    g = rp.jit(f)
    for n in range(2000, 2040):
        assert_array_equal(g(np.ones(2), n)[0], f(np.ones(2), n)[0])
    assert g.stats.recordings == 2 and trips(g) > 39 * 2000


@linked
def test_a_list_read_at_indices_from_an_array(jit):
    def f(values, order):
        total = 0.0
        for i in range(len(order)):
            total += values[order[i]]
        return total

    return thrice(jit(f), ramp(400).tolist(), np.arange(N) * 7 % 400)


@linked
def test_a_list_written_at_indices_that_vary(jit):
    def f(n, counts):
        is_prime, steps = [True] * n, [0.0] * n
        for i in range(2, n):
            if is_prime[i]:
                counts[i % 10] += 1
                counts[0] = counts[-1] - counts[0]
                for j in range(i * i, n, i):
                    is_prime[j] = False
        for i in range(1, n):
            steps[i] = steps[i - 1] * 0.5 + i
            steps[i // 2], steps[i] = steps[i], steps[i // 2]
        return is_prime, steps, counts

    return thrice(jit(f), N, [0] * 10)


@linked
def test_a_written_list_that_is_left_in_the_middle(jit):
    def f(values, others, last):
        for i in range(N + 1):
            values[i] = others[i - 1] + i if i < N - 9 else last

    g, seen = jit(f), []
    for last in (3, 2**70, 0.5, None):
        values, others = [1] * N, [2] * N
        seen += [outcome(g, values, others, last), values, outcome(g, others, others, last), others]
    return seen


@linked
def test_a_slice_whose_step_varies(jit):
    def f(x):
        total = 0.0
        for i in range(N):
            total += x[i % 5 :: i % 3 + 1].sum()
        return total

    return thrice(jit(f), ramp(64))


def test_a_loop_that_writes_a_list_of_mixed_numbers_is_unrolled_instead():
    def f(state, x):
        for _ in range(1000):
            state[0] += 1
            state[1] = state[1] * 0.5 + state[0]
            x = x + state[1]
        return state, x.tolist()

    jitted = rp.jit(f)
    assert [jitted([0, 0.0], np.ones(2)) for _ in range(4)] == [f([0, 0.0], np.ones(2))] * 4
    assert max(region.runs for region in rp.explain(jitted).regions) <= 1000  # Only the first call went trip by trip.


def test_a_list_that_no_longer_suits_a_loop_is_not_copied_on_every_trip():
    @rp.jit
    def f(values):
        total = 0.0
        for value in values:
            total += value
        return total

    values = [1.0] * 300_000
    assert f(values) == f([*values[1:], 1]) == len(values)  # It would take a quarter of an hour.
    assert trips(f) > 1.5 * len(values)


def test_a_slice_with_very_many_steps_is_soon_taken_for_real():
    def sieve(is_prime):
        for i in range(2, len(is_prime)):
            if is_prime[i]:
                is_prime[2 * i :: i] = False
        return is_prime.sum()

    f = rp.jit(sieve)
    assert f(np.ones(N, bool)) == sieve(np.ones(N, bool))
    assert len(rp.explain(f).regions) < 20 and trips(f) > N // 2


def test_a_loop_over_very_many_objects_is_not_unrolled():
    words = ["ab", "c"] * 10_000
    f = rp.jit(lambda: sum([len(word.upper()) for word in words]))
    assert f() == 30_000 and rp.explain(f).regions[0].guards < 100


def test_a_loop_stays_linked_when_the_code_around_it_has_had_its_recordings():
    @rp.jit
    def f(x):
        total = float(rp.unstack(rp.ones(len(x) - N + 1))[0])
        for value in x:
            total += value
        return total

    for n in range(N, N + 50):
        assert f(np.ones(n)) == n + 1
    assert f.stats.recordings == 32 and trips(f) > 49 * N


def test_a_loop_that_needs_each_length_of_a_slice_soon_stops_recording():
    def f(x):
        return np.array([np.median(x[i:]) + x[i:].sum() for i in range(len(x))])

    g = rp.jit(f)
    assert_allclose(g(ramp(600)), f(ramp(600)), atol=1e-9)
    assert len(rp.explain(g).regions) < 12 and any("too many" in note.reason for note in rp.explain(g).notes)


def test_a_loop_that_cannot_be_linked_is_unrolled_or_says_why():
    def f(x, names, n):
        for i in range(n):
            x = x + names[f"k{i % 3}"]
        return x

    names, g = {f"k{i}": np.full(2, i + 1.0) for i in range(9)}, rp.jit(f)
    for n in (30, 33, 36):
        assert_array_equal(g(np.zeros(2), names, n), 2 * n)
    notes = {note.name: note.reason for note in rp.explain(g).notes}
    assert "one region at a time" in notes["calls_on_varying"]


@pytest.mark.parametrize("name", LOOPS)
def test_the_benchmark_programs(name):
    f, args = LOOPS[name](None)
    jitted = rp.jit(f, strict=True)
    wanted = rp.tree.leaves(f(*args))
    for _ in range(3):
        for got, want in zip(rp.tree.leaves(jitted(*args)), wanted, strict=True):
            assert type(got) is type(want)
            assert_allclose(got, want, rtol=1e-7, atol=1e-12)
    assert jitted.stats.replays >= 1 and trips(jitted) > 100, rp.explain(jitted)


def spin(flag):
    x = 0.0
    while not flag["stop"]:
        x = x * 0.5 + 1
        flag["trips"] += 1
    return x


def test_other_threads_run_and_their_writes_are_seen():
    def stop_later():
        while flag["trips"] < 100 * N:
            time.sleep(0.01)
        flag["stop"] = True

    flag, f = {"stop": False, "trips": 0}, rp.jit(spin)
    threading.Thread(target=stop_later, daemon=True).start()
    assert f(flag) == 2.0 and trips(f) > N


def test_a_signal_stops_a_loop_and_leaves_its_writes_whole():
    def f(counts):
        while True:
            counts[0] += 1
            counts[1] -= 1

    def interrupt(*_):
        if counts[0] > 100 * N:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.1)

    counts, jitted, before = np.zeros(2), rp.jit(f), signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            jitted(counts)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert counts[0] == -counts[1] > N and trips(jitted) > N


def test_the_portable_tier_gives_the_same_bits():
    script = (
        "import hashlib, numpy as np, reprise as rp; from loops import LOOPS\n"
        "for job in LOOPS.values():\n"
        " f, args = job(None); g = rp.jit(f); g(*args); leaves = rp.tree.leaves(g(*args))\n"
        " print(hashlib.sha1(b''.join(np.asarray(x).tobytes() for x in leaves)).hexdigest())\n"
        "print(any(loop.native for loop in rp.explain(g).loops))"
    )

    def run(native):
        environment = os.environ | {"REPRISE_NATIVE": native, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()

    portable, native = run("0"), run("1")
    assert portable[:-1] == native[:-1] and portable[-1] == "False"
