"""Threads, re-entry, other processes, and the end of the interpreter."""

import concurrent.futures
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
from isolated import isolated
from numpy.testing import assert_allclose, assert_array_equal

import reprise as rp


def relax(x, steps):
    for _ in range(steps):
        x = x - 0.001 * np.tanh(x) if x[0] > 0 else x + 0.002
    return (x * x).sum()


def product(a):
    return np.tanh(a @ a) @ a


jitted_product = rp.jit(product)


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("eager_switching")
@pytest.mark.parametrize("transform", [lambda f: f, rp.grad], ids=["value", "grad"])
def test_eight_threads_share_a_function_whose_shapes_change(transform):
    plain, jitted = transform(relax), rp.jit(transform(relax))
    cases = [(np.linspace(0.01, 1, size), steps) for size in (1, 3, 40, 700) for steps in (2, 30)]
    wanted = [plain(*case) for case in cases]

    def work(first):
        for index in itertools.islice(itertools.cycle(range(len(cases))), first, first + 60):
            assert_allclose(jitted(*cases[index]), wanted[index], rtol=1e-10)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert jitted.stats.calls == 480 and jitted.stats.replays > 300


def test_threads_share_a_long_schedule_and_the_pool():
    f, inputs = rp.jit(product), [np.full((150, 150), k / 1000) for k in range(8)]
    f(inputs[0])
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for a, result in zip(inputs * 5, pool.map(f, inputs * 5), strict=True):
            assert_allclose(result, product(a))
    assert f.stats.replays == 40


def test_a_long_schedule_lets_other_threads_run():
    f, a, seen, start = rp.jit(product), np.ones((400, 400)), [], threading.Event()
    f(a)
    other = threading.Thread(target=lambda: (start.wait(), seen.append(True)))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So that only a release gives the other thread its turn.
    try:
        start.set()
        for _ in range(2000):
            f(a)
            if seen:
                break
        assert seen and f.stats.recordings == 1
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_break_may_call_the_function_again():
    @rp.jit
    def f(x, depth):
        return relax(x, 40) + (again(x + 1, depth - 1) if depth else 0)

    again, x = rp.opaque(f), np.ones(3)
    for _ in range(4):
        assert_allclose(f(x, 5), sum(relax(x + k, 40) for k in range(6)))
    assert f.stats.breaks == 20 and f.stats.replays > 10


def test_a_finaliser_may_call_the_function_again():
    class Lodger:
        def __del__(self):
            seen.append(f(np.ones(2), {"held": None}, 3000))

    @rp.jit
    def f(x, box, steps):
        for i in range(steps):
            box["held"] = i
            x = x + 1
        return x

    seen = []
    for _ in range(4):
        assert_array_equal(f(np.zeros(2), {"held": Lodger()}, 3000), 3000)
    assert_array_equal(seen, np.full((4, 2), 3001))
    assert f.stats.replays >= 4


def test_a_signal_handler_may_call_the_function_again():
    f, x, seen = rp.jit(relax), np.linspace(1, 2, 4), []
    wanted, wanted_inside = relax(x, 2000), relax(-x, 50)

    def handle(*_):
        seen.append(f(-x, 50))
        signal.setitimer(signal.ITIMER_REAL, 0.0003)

    before = signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0001)
        while len(seen) < 100:
            assert_allclose(f(x, 2000), wanted)
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert_allclose(seen, wanted_inside)
    assert f.stats.replays > 50


@isolated
def test_a_forked_child_works_while_the_parent_is_busy():
    rp.set_num_threads(3)
    a, stop = np.full((200, 200), 0.01), threading.Event()
    wanted = jitted_product(a)
    busy = threading.Thread(target=lambda: [jitted_product(a) for _ in iter(stop.is_set, True)])
    busy.start()
    for _ in range(10):
        if (child := os.fork()) == 0:
            os._exit(0 if np.array_equal(jitted_product(a), wanted) and jitted_product.stats.replays else 1)
        assert os.waitpid(child, 0)[1] == 0
    stop.set()
    busy.join()


def test_spawned_workers_take_jitted_functions_and_tensors():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        a = np.eye(3)
        assert_allclose(pool.map(JittedMethods().double, [rp.asarray(a)] * 3), [2 * a] * 3)
        assert_allclose(pool.map(decorated, [a] * 3), [a + 1] * 3)


class JittedMethods:
    @rp.jit
    def double(self, x):
        return 2 * x


@rp.jit
def decorated(x):
    return x + 1


@pytest.mark.parametrize("work", ["schedule", "loop", "break", "gradient", "tree", "program"])
@isolated
def test_the_interpreter_exits_cleanly_with_work_in_flight(work):
    slope = rp.grad(relax)
    f, args = {
        "schedule": (rp.jit(product), (np.ones((200, 200)),)),
        "loop": (rp.jit(relax), (np.ones(3), 10**12)),
        "break": (rp.jit(lambda x: [[x + 1, {}], time.sleep(0.0005)]), (np.ones(3),)),
        "gradient": (slope, (np.ones(3), 200)),
        "tree": (lambda: rp.tree.leaves([[{"a": [0.5]}] * 9], lambda node: time.sleep(0.0005)), ()),
        "program": (rp.export(relax, np.ones(3), 2) if work == "program" else None, (np.ones(3), 10**12)),
    }[work]
    for _ in range(3):
        threading.Thread(target=lambda: [f(*args) for _ in itertools.count()], daemon=True).start()
    time.sleep(0.2)
    sys.lingering = Lingering()


class Lingering:
    """Keeps the interpreter's last moments long enough for the other threads to ask for the GIL."""

    def __del__(self, sleep=time.sleep):
        sleep(0.1)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="there is no affinity here")
@isolated
def test_the_pool_respects_affinity():
    os.environ.pop("REPRISE_NUM_THREADS", None)
    before = rp.get_num_threads()
    if (child := os.fork()) == 0:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os._exit(rp.get_num_threads())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1 and rp.get_num_threads() == before
