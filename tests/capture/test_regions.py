"""How much is recorded, and when `jit` stops recording."""

import gc
import heapq
import os
import random
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from harness import vector

import reprise as rp


def test_a_changing_rate_and_counter_record_twice():
    count, losses = 0, []

    @rp.jit(strict=True)
    def step(w, rate):
        nonlocal count
        count += 1
        losses.append((f"step {count}", w.sum()))
        return w - rate / (1 - 0.9**count) * min(count / 10, 1.0) * w

    w, wanted = vector(), np.array([1, -2, 0.5])
    for n in range(1, 301):
        w = step(w, 0.1 / n)
        wanted = wanted - 0.1 / n / (1 - 0.9**n) * min(n / 10, 1.0) * wanted
    np.testing.assert_allclose(w, wanted)
    assert step.stats == (300, 2, 298, 0) and losses[-1][0] == "step 300"


def test_changing_keys_indices_and_seeds_record_twice():
    data, table, ring, history = rp.arange(100.0), {}, rp.zeros(5), []

    @rp.jit(strict=True)
    def f(i):
        table[i] = len(history)
        history.append(i)
        ring[i % 5] = data[i : i + 3].sum()
        return rp.random.normal(rp.random.key(i), (2,))

    for i in range(40):
        np.testing.assert_array_equal(f(i), rp.random.normal(rp.random.key(i), (2,)))
    assert table == {i: i for i in range(40)} and ring.tolist() == [3.0 * i + 3 for i in range(35, 40)]
    assert f.stats.recordings == 2


@pytest.mark.parametrize("number", [int, np.int64])
def test_a_ring_buffer_records_twice(number):
    def f(ring, i, x):
        ring[i] = x * i
        ring[i, 0] += 1
        return ring.sum(axis=0) + rp.grad(lambda z: z[i, 1] ** 2)(ring)[0]

    jitted, ring, wanted = rp.jit(f, strict=True), rp.zeros((50, 3)), rp.zeros((50, 3))
    for i in map(number, range(-5, 40)):
        assert jitted(ring, i, vector()).tolist() == f(wanted, i, vector()).tolist()
    with pytest.raises(IndexError):
        jitted(ring, number(50), vector())
    assert ring.tolist() == wanted.tolist() and jitted.stats.replays == 43


def test_a_fresh_closure_is_replayed():
    f = rp.jit(lambda g, x: g(x))
    for k in range(10):
        assert f((lambda scale: lambda x: x * scale)(vector(k)), vector(2)).item() == 2 * k
    assert f.stats.recordings == 1


@pytest.mark.parametrize("convert", [rp.asarray, list, lambda values: [value > 0 for value in values]])
@pytest.mark.parametrize("in_loop", [False, True])
def test_independent_branches_make_few_regions(convert, in_loop):
    line = "    if c[{0}] > 0: x = x * 0.5 + {0}\n"
    body = "    for i in range(20):\n    " + line.format("i") if in_loop else "".join(map(line.format, range(20)))
    scope = {}
    exec(f"def f(x, c):\n{body}    return x", scope)
    f, generator = rp.jit(scope["f"], strict=True), random.Random(0)
    for call in range(300):
        conditions = convert([generator.uniform(-1, 1) for _ in range(20)])
        np.testing.assert_allclose(f(vector(), conditions), scope["f"](vector(), conditions))
        if call == 199:
            replays = f.stats.replays
    assert len(rp.explain(f).regions) < 100 and f.stats.replays == replays + 100


def test_past_the_bound_the_function_simply_runs():
    f = rp.jit(lambda x: len(rp.unstack(x)))
    assert [f(rp.ones(n)) for n in range(100)] == list(range(100))
    assert f.stats.recordings == 32
    assert "too many recordings" in str(rp.explain(f))


def test_a_trip_count_that_keeps_changing_stops_recording():
    def f(x, count):
        for _ in range(count):
            x = x + 1
        return x

    jitted = rp.jit(f)
    assert [jitted(rp.zeros(5000), n)[0].item() for n in range(60)] == list(range(60))
    assert jitted.stats.recordings < 20 and jitted.stats.replays > 40


def test_a_long_loop_is_recorded_in_bounded_pieces():
    @rp.jit
    def f(x):
        for i in range(40_000):
            x = x * 1.0 + i
        return x

    assert f(rp.zeros(())).item() == sum(range(40_000))
    assert len(rp.explain(f).regions) < 8


def test_a_container_that_is_looked_through_again_and_again_fills_a_region():
    @rp.jit
    def f(names, heap):
        for name in names:
            heapq.heappush(heap, name)
        return heap

    names = [f"{k:04}" for k in range(3000)]
    assert f(names, []) == names and rp.explain(f).regions[0].effects < 1500


def test_a_list_that_holds_itself_is_refused_at_once():
    endless = []
    endless += [endless, endless]
    f = rp.jit(lambda: rp.ones(2).reshape(endless))
    with pytest.raises(TypeError):
        f()
    assert f.stats.breaks == 1


def test_what_does_not_pay_is_left_to_cpython():
    f = rp.jit(lambda: sum([time.time() % 1 for _ in range(50)]))
    assert all(0 < f() < 50 for _ in range(200))
    assert f.stats.breaks < 50 * 20 and "too little to pay" in str(rp.explain(f))


def test_a_failed_replay_leaves_no_trace():
    log = []

    @rp.jit
    def f(x, indices):
        x += 1
        log.append("before")
        return x[indices]

    x = rp.zeros(3)
    for _ in range(2):
        f(x, rp.asarray([0]))
    with pytest.raises(IndexError):
        f(x, rp.asarray([7]))
    assert x.tolist() == [3.0] * 3 and log == ["before"] * 3 and f.stats.replays == 1


def test_recordings_keep_no_object_of_the_users_alive():
    f = rp.jit(lambda thing, x: thing.scale(x) if isinstance(thing, object) else None)

    def use():
        class Thing:
            __slots__ = ("__weakref__", "factor")

            def scale(self, x):
                return x * self.factor

        thing, x = Thing(), vector()
        thing.factor = vector()
        for _ in range(3):
            f(thing, x)
        return [weakref.ref(value) for value in (Thing, thing, Thing.scale, x, thing.factor)]

    references = use()
    gc.collect()
    assert [reference() for reference in references] == [None] * 5 and f.stats.replays == 2


def test_a_jitted_function_in_a_cycle_is_collected():
    scope = {"rp": rp}
    exec("@rp.jit\ndef f(x):\n    try: return g(x)\n    except NameError: return f", scope)
    assert scope["f"](1) is scope["f"](1)
    reference = weakref.ref(scope["f"])
    del scope
    gc.collect()
    assert reference() is None


def test_replays_leak_no_references():
    item, table = object(), {}
    f = rp.jit(lambda x: table.update(kept=[item, x]) or print(end="") or (item, x * 2))
    x = vector()
    for _ in range(5):
        f(x)
    before = sys.getrefcount(item), sys.getrefcount(x), sys.getrefcount(table)
    for _ in range(20):
        f(x)
    assert (sys.getrefcount(item), sys.getrefcount(x), sys.getrefcount(table)) == before and f.stats.replays > 20


def test_a_loop_lets_other_threads_and_signals_in():
    flag = []

    @rp.jit
    def wait():
        while not flag:
            pass

    threading.Timer(0.01, flag.append, [1]).start()
    wait()
    flag.clear()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        wait()
    signal.signal(signal.SIGINT, before)
    assert wait.stats.calls == 2


def test_threads_share_one_function():
    f = rp.jit(lambda x, n: (print(end=""), x * n + 1)[1])
    wrong = []

    def work(size):
        wrong.extend(n for n in range(200) if f(rp.ones(size), n).sum() != size * (n + 1))

    threads = [threading.Thread(target=work, args=(size,)) for size in range(1, 7)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [] and f.stats.calls == 1200 and f.stats.replays > 0


def test_reprise_disable_turns_capture_off():
    program = "import reprise as rp; f = rp.jit(print, strict=True); f(1); f(2); print(tuple(f.stats))"
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"REPRISE_DISABLE": "1"}, capture_output=True
    )
    assert done.stdout.split(b"\n") == [b"1", b"2", b"(2, 0, 0, 0)", b""]


def test_without_a_decoder_it_warns_once_and_calls_the_function(monkeypatch):
    monkeypatch.setattr(rp._core.capture, "has_decoder", False)
    with pytest.warns(RuntimeWarning, match="cannot capture") as caught:
        functions = [rp.jit(abs), rp.jit(abs)]
    assert [f(-1) for f in functions] == [1, 1] and functions[0].stats == (1, 0, 0, 0)
    assert [warning.filename for warning in caught] == [__file__]
