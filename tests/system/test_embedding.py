"""Reprise as a guest in CPython: its imports, the collector, and the C stack."""

import concurrent.futures
import functools
import gc
import importlib
import sys
import threading
import weakref

import numpy as np
import pytest
from isolated import isolated

import reprise as rp


def on_a_small_stack(function):
    before = threading.stack_size(512 * 1024)
    try:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()
    finally:
        threading.stack_size(before)


@isolated
def test_slow_modules_wait_for_their_first_use_which_is_no_break():
    assert not {"reprise.nn", "reprise.optim", "reprise._saving", "numpy.fft"} & sys.modules.keys()
    assert set(rp.__all__) <= set(dir(rp)) and not hasattr(rp, "missing")

    @rp.jit(strict=True)
    def f(x):
        from reprise.optim import global_norm

        return global_norm(rp.nn.relu(x))

    assert [f(rp.asarray([3.0, -1, 4])).item() for _ in range(3)] == [5, 5, 5]
    assert f.stats == (3, 1, 2, 0)
    assert type(np.fft.fft(rp.ones(2))) is rp.Tensor
    assert all(hasattr(rp, name) for name in rp.__all__)


@isolated
def test_the_first_use_of_numpys_fft_is_no_break():
    assert "numpy.fft" not in sys.modules
    f = rp.jit(lambda x: np.fft.fft(x), strict=True)
    assert [f(np.ones(2)).tolist() for _ in range(3)] == [[2, 0]] * 3
    assert f.stats == (3, 1, 2, 0)


@isolated
def test_a_second_copy_is_refused_and_the_first_still_works():
    first = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("reprise")}
    with pytest.raises(ImportError):
        importlib.import_module("reprise")
    sys.modules.update(first)
    assert type(rp.ones(2) + 1) is rp.Tensor


@isolated
def test_a_long_chain_of_shared_memory_is_freed():
    def share_and_drop():
        x = rp.ones(2)
        first = weakref.ref(x)
        for _ in range(20_000):
            x = rp.asarray(np.asarray(x))
        del x
        assert first() is None

    on_a_small_stack(share_and_drop)


@isolated
def test_the_collector_may_run_while_a_generator_dies():
    f, collections = rp.jit(lambda: (n for n in range(2))), []
    for _ in range(5):
        generator = f()
        watcher = weakref.ref(generator, lambda _: collections.append(gc.collect(0)))
        del generator
        assert watcher() is None
    assert len(collections) == 5 and f.stats.replays > 0


@isolated
def test_recursion_stops_before_the_c_stack_ends():
    @rp.jit
    def descend(depth):
        return 0 if depth == 0 else 1 + again(depth - 1)

    def nest_calls(depth):
        return tuple(rp.tree.leaves(deep, lambda node: node is None and nest_calls(depth + 1)))

    def passing_on(items):
        yield None
        yield next(items)

    # The budget would leave most to CPython, and 3.13 crashes as it frees such a chain of its own.
    @rp.jit(strict=True)
    def relay(items):
        generator = passing_on(items)
        next(generator)  # One that has not begun would be CPython's own.
        return generator

    again = rp.opaque(descend)
    generator = functools.reduce(lambda inner, _: relay(inner), range(5000), iter([1]))
    deep = functools.reduce(lambda inner, _: [inner], range(900), None)
    sys.setrecursionlimit(10**6)
    for work in (lambda: descend(10**5), lambda: next(generator), lambda: nest_calls(0)):
        with pytest.raises(RecursionError):
            on_a_small_stack(work)
    assert on_a_small_stack(lambda: descend(3)) == 3 and descend.stats.breaks > 3
