"""Memory stays flat, is given back, and may run out."""

import ctypes
import gc
import os
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from isolated import cap_memory, ease_cap, isolated, memory_figure, needs_real_memory
from numpy.testing import assert_array_equal

import reprise as rp

pytestmark = needs_real_memory
MEGABYTE = 2**20
PR_SET_MDWE, PR_GET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 66, 1


def walk(x, steps):
    path = []
    for i in range(steps):
        x = x * 0.5 + i
        path.append(x[0])
    return x, path[-1]


def growth(call, count):
    """By how much the resident memory grows over `count` calls, after a tenth as many to settle."""
    for i in range(count // 10):
        call(i)
    before = memory_figure("VmRSS")
    for i in range(count):
        call(i)
    return memory_figure("VmRSS") - before


@isolated
def test_memory_is_flat_over_a_million_calls_with_changing_numbers_shapes_and_closures():
    f = rp.jit(lambda g, x, rate: {"y": g(x) * rate})
    inputs = [np.ones(3), np.ones((2, 2)), rp.ones(5)]
    assert growth(lambda i: f(lambda x: x + i, inputs[i % 3], 1 / (i + 1)), 1_000_000) < MEGABYTE
    assert f.stats.replays > 1_000_000


@isolated
def test_memory_is_flat_while_threads_share_a_loop():
    @rp.jit
    def escape_times(size):
        counts = np.zeros((size, size), np.int64)
        for row in range(size):
            for column in range(size):
                x, count = 0.0, 0
                while count < 100 and x < 2:
                    x, count = x * x + (row + column) / (4 * size), count + 1
                counts[row, column] = count
        return counts

    rp.set_num_threads(2)
    assert growth(lambda i: escape_times(128), 1000) < 4 * MEGABYTE


@pytest.mark.parametrize("kind", ["loop", "gradient", "break", "error", "shapes"])
@isolated
def test_memory_is_flat_on_the_other_paths(kind):
    x = np.ones(3)

    def fail(i):
        with pytest.raises(IndexError):
            f(x, i + 3)

    function, call, count = {
        "loop": (walk, lambda i: f(x, 5 + i % 9), 30_000),
        "gradient": (rp.grad(lambda x, steps: walk(x, steps)[1]), lambda i: f(x, 5 + i % 9), 10_000),
        "break": (lambda x: (x + 1, id(x), [x * 2]), lambda i: f(x), 50_000),
        "error": (lambda x, i: x[i], fail, 20_000),
        "shapes": (lambda x: x * 2 + 1, lambda i: f(np.ones(1 + i % 500)), 50_000),
    }[kind]
    f = rp.jit(function)
    assert growth(call, count) < MEGABYTE


@pytest.mark.parametrize("kind", ["rebinding", "few_trips", "in_place", "scalars", "checkpoint"])
@isolated
def test_a_long_gradient_keeps_checkpoints_in_place_of_its_300_megabytes_of_records(kind):
    def rebinding(p, cells=2000, steps=10_000):
        u = np.linspace(0, 1, cells)
        for _ in range(steps):
            u = p * u * u[::-1] + 0.1
        return u.sum()

    def in_place(p):
        u = np.linspace(0, 1, 2000)
        for _ in range(10_000):
            u[1:] += p * (u[:-1] - u[1:]) * u[1:]
        return u.sum()

    def scalars(p):
        x = 0.5
        for _ in range(6_000_000):
            x = p * x * (1 - x) + 0.1
        return x

    os.environ["REPRISE_TAPE_BUDGET"] = "1000" if kind == "checkpoint" else "4"
    f = {
        "rebinding": rebinding,
        "few_trips": lambda p: rebinding(p, 20_000, 1000),  # Few enough to unroll, were it not for their size.
        "in_place": in_place,
        "scalars": scalars,
        "checkpoint": rp.checkpoint(rebinding),
    }[kind]
    rp.grad(lambda p: p * p)(0.5)
    before = memory_figure("VmRSS")
    assert np.isfinite(rp.grad(f)(0.5))
    assert memory_figure("VmHWM") - before < (120 if kind == "checkpoint" else 50) * MEGABYTE


def executable_bytes(access="x"):
    lines = (line.split() for line in Path("/proc/self/maps").read_text().splitlines())
    spans = [[int(end, 16) for end in line[0].split("-")] for line in lines if access in line[1] and len(line) == 5]
    return sum(high - low for low, high in spans)


@isolated
def test_dropping_a_function_frees_its_recordings_and_native_code():
    def use_once(_):
        f = rp.jit(walk)
        f(np.ones(3), 2000)
        assert rp.explain(f).loops

    use_once(0)
    before = executable_bytes()
    assert growth(use_once, 300) < MEGABYTE
    assert executable_bytes() == before


@isolated
def test_no_page_is_writable_and_executable():
    f, others = rp.jit(walk), executable_bytes("wx")  # Some builds of ctypes have one.
    f(np.ones(3), 2000)
    assert rp.explain(f).loops and executable_bytes("wx") == others


@pytest.mark.parametrize("transform", [lambda f: f, rp.grad, rp.vmap])
def test_the_collector_frees_a_model_that_holds_its_jitted_method(transform):
    class Model:
        def __init__(self):
            self.weights, self.log = np.ones(3), []
            self.run = rp.jit(transform(self.loss))

        def loss(self, x):
            for _ in range(1500):
                x = x * self.weights
            self.log.append(self)
            return x.sum()

    model = Model()
    for _ in range(3):
        model.run(np.ones((3, 3)))
    references = [weakref.ref(thing) for thing in (model, model.weights, Model)]
    del model, Model
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.parametrize("kind", ["eager", "recording", "replay", "temporary", "loop", "tape"])
@isolated
def test_an_allocation_that_fails_is_a_memory_error_and_all_still_works(kind):
    def outer_sum(x):
        return np.sort(x[:, None] * x).sum()

    def hoard(x, steps):
        kept = []
        for _ in range(steps):
            x = np.sin(x)
            kept.append(x)
        return x.sum()

    rp.set_num_threads(1)
    column, row = np.ones(4000), np.ones(1000)
    square, summed, hoarding = rp.jit(lambda x: x[:, None] * x), rp.jit(outer_sum), rp.jit(hoard)
    taped = rp.jit(rp.grad(hoard))
    attempts = {
        "eager": lambda: rp.ones(10**9),
        "recording": lambda: square(column),
        "replay": lambda: [square(row) for _ in range(100)],
        "temporary": lambda: summed(column),
        "loop": lambda: hoarding(row, 10**6),
        "tape": lambda: taped(row, 10**6),
    }
    square(row)
    cap_memory(100 * MEGABYTE)
    for _ in range(2):
        with pytest.raises(MemoryError):
            attempts[kind]()
        ease_cap()
    gc.collect()
    # NumPy can have half of the room again. It is taken in small blocks, since malloc may have no large gap left.
    assert all(np.all(block == 1) for block in [np.ones(2500) for _ in range(2500)])
    assert_array_equal(square(row[:50]), 1)
    assert summed(np.ones(3)) == 9 and hoarding(np.zeros(3), 50) == 0
    assert_array_equal(taped(np.zeros(3), 50), 1)


@isolated
def test_a_tape_keeps_its_value_through_a_write_that_found_no_memory():
    rp.set_num_threads(1)
    w, x = rp.ones(10**7), rp.ones(10**7)
    w.requires_grad = True
    loss = w @ x
    cap_memory(20 * MEGABYTE)
    with pytest.raises(MemoryError):
        x += 1
    cap_memory(1000 * MEGABYTE)
    x += 1
    loss.backward()
    assert_array_equal(w.grad, 1)


@isolated
def test_a_gradient_that_needs_an_array_which_could_not_be_copied_is_a_memory_error():
    rp.set_num_threads(1)
    w, array = rp.ones(10**7), np.ones(10**7)
    w.requires_grad = True
    f, x = rp.jit(lambda w, x: w @ x), rp.asarray(array)
    cap_memory(20 * MEGABYTE)
    loss = f(w, x)
    cap_memory(1000 * MEGABYTE)
    array += 1
    with pytest.raises(MemoryError):
        loss.backward()
    f(w, x).backward()
    assert_array_equal(w.grad, 2)
    assert f.stats.replays == 1


@pytest.mark.parametrize("what", ["large arrays", "small arrays", "numbers", "a tape"])
@isolated
def test_a_loop_that_runs_out_of_memory_leaves_what_python_could_have(what):
    def hoard(x, counter):
        for _ in range(10**9):
            x = np.sin(x)
            counter[0] += 1
            state["trips"] += 1
            if what != "a tape":
                # Not `-x[0]`: NumPy's own negation of a scalar crashes when there is no memory for its result.
                kept.append((*x, x[0] * 2, x[1] * 2) if what == "numbers" else x)
        return x.sum()

    rp.set_num_threads(1)
    state, kept, counter = {"trips": 0}, [], np.zeros(1)
    x = np.ones({"large arrays": 10_000, "a tape": 300}.get(what, 2))
    f = rp.jit(rp.grad(hoard) if what == "a tape" else hoard)
    cap_memory(16 * MEGABYTE)
    with pytest.raises(MemoryError):
        f(x, counter)
    ease_cap()
    appended = len(kept)
    kept.clear()
    assert 0 <= counter[0] - state["trips"] <= 1 and (what == "a tape" or 0 <= state["trips"] - appended <= 1)
    assert rp.explain(f).loops[0].trips > 100


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("library", ["np", "rp"])
@isolated
def test_a_replay_that_runs_out_of_memory_raises_at_its_line(library, writes):
    @rp.jit
    def f(x, log):
        log.append("before")
        if writes:
            x += 1
        try:
            return x[:, None] * x
        except MemoryError:
            return None

    rp.set_num_threads(1)
    x, log = globals()[library].ones(1000), []
    kept = [f(x, log)]
    cap_memory(50 * MEGABYTE)
    while kept[-1] is not None:
        kept.append(f(x, log))
    ease_cap()
    assert len(log) == len(kept) and x[0] == 1 + writes * len(log) and f.stats.replays > 0


@isolated
def test_kernels_keep_no_large_working_memory():
    rp.set_num_threads(1)
    line, stack = rp.broadcast_to(rp.ones(1, rp.int8), (5_000_000,)), rp.broadcast_to(rp.eye(1), (9_000_000, 1, 1))
    before = memory_figure("VmSize")
    assert rp.sort(line)[0] == 1
    with pytest.raises(np.linalg.LinAlgError):
        rp.linalg.cholesky(-stack)
    assert memory_figure("VmSize") - before < 50 * MEGABYTE


def prctl(option, setting=0):
    return ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (setting, 0, 0, 0)))


@pytest.mark.skipif(sys.platform != "linux" or prctl(PR_GET_MDWE) != 0, reason="it needs Linux 6.3")
@isolated
def test_a_process_that_is_refused_executable_memory_halfway_goes_on_without():
    def f(x, steps):
        for _ in range(steps):
            x = np.tanh(x * 2 + 1) * x
        return x

    def check(x):
        for steps in (1, 100):
            jitted = rp.jit(f)
            for _ in range(3):
                np.testing.assert_allclose(jitted(x, steps), f(x, steps))
            assert jitted.stats.replays > 0

    check(np.ones(999))
    assert prctl(PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN) == 0
    check(np.ones(999))


@pytest.mark.parametrize("large", ["x[:, None] * x", "(x[:, None] * x).T.copy()[::-1] @ x"])
@isolated
def test_a_replay_that_finds_no_memory_changes_nothing_so_that_the_function_may_catch_the_error(large):
    work = eval(f"lambda x: {large}")

    @rp.jit
    def attempt(x, count):
        count += 1
        try:
            return work(x)
        except MemoryError:
            return None

    rp.set_num_threads(1)
    x, count = rp.ones(3000), rp.zeros(())
    assert attempt(x, count) is not None
    cap_memory(30 * MEGABYTE)
    assert attempt(x, count) is None and count == 2
