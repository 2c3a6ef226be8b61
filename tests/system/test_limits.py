"""Past each limit of docs/limits.md there is a quick refusal, or plain Python."""

import functools
import json
import struct

import numpy as np
import pytest
from isolated import cap_memory, isolated, memory_figure, needs_real_memory
from numpy.testing import assert_array_equal

import reprise as rp

pytestmark = needs_real_memory


def capped(test):
    """Run it in a process with 1 GB of room and a minute of CPU time."""

    @functools.wraps(test)
    def run():
        import resource

        rp.set_num_threads(1)
        cap_memory(2**30)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        test()

    return isolated(run)


def nest(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), rp.ones(1))


@capped
def test_rank_and_elements():
    assert rp.zeros((1,) * 64).sum() == 0
    with pytest.raises(ValueError, match="64"):
        rp.zeros((1,) * 65)
    with pytest.raises(ValueError, match="too (large|many|big)"):
        rp.zeros((2**40, 2**40))
    with pytest.raises(MemoryError):
        rp.zeros(2**50)
    before = memory_figure("VmHWM")
    for parts in (lambda: rp.split(rp.ones(0), 2**62), lambda: rp.unstack(rp.ones((2**40, 0)))):
        with pytest.raises(MemoryError):
            parts()
    assert memory_figure("VmHWM") - before < 2**24


@capped
def test_tree_depth():
    assert len(rp.tree.leaves(nest(900))) == 1
    with pytest.raises((ValueError, RecursionError), match="deep"):
        rp.tree.leaves(nest(100_000))
    f = rp.jit(nest)
    assert len(f(100_000)) == len(f(100_000)) == 1


@capped
def test_recursion():
    @rp.jit
    def f(x, depth):
        return x if depth == 0 else f(x + 1, depth - 1)

    for _ in range(3):
        assert_array_equal(f(np.zeros(2), 200), 200)
        with pytest.raises(RecursionError):
            f(np.zeros(2), 10**7)
    assert f.stats.replays > 0


@capped
def test_region_size():
    @rp.jit
    def f(x, layers):
        for layer in layers:
            x = layer(x)
        return x

    layers = [lambda x: x + 1] * 120_000
    for _ in range(2):
        assert_array_equal(f(np.zeros(2), layers), len(layers))
    assert len(rp.explain(f).regions) < 10


@capped
def test_recordings():
    f = rp.jit(lambda x: len(rp.unstack(x)))
    for length in range(1, 40):
        assert f(rp.ones(length)) == length
    assert f.stats.recordings == 32 and any("too many" in note.reason for note in rp.explain(f).notes)


@capped
def test_paths_through_a_loop():
    tests = "".join(f"  if x[i] * {3 + k} % 7 > 3: total = total * 0.5 + {k}\n" for k in range(60))
    scope = {}
    exec(f"def f(x):\n total = 0.0\n for i in range(len(x)):\n{tests} return total", scope)
    f, x = rp.jit(scope["f"]), np.arange(3000.0) * 0.37
    assert f(x) == f(x) == scope["f"](x)
    assert rp.explain(f).loops


@capped
def test_header_size():
    import tempfile

    with tempfile.NamedTemporaryFile() as file:
        file.write(struct.pack("<Q", 2**40) + json.dumps({}).encode())
        file.flush()
        for load in (rp.load, rp.Program.load):
            with pytest.raises(ValueError, match=file.name):
                load(file.name)


@capped
def test_a_header_within_the_limit_takes_little_memory_whatever_it_holds():
    import tempfile

    for header in (b'{"a":{"b":[' + b"[]," * 3_000_000 + b"0]}}", b'{"a":{"b":' + b"[" * 10_000_000):
        with tempfile.NamedTemporaryFile() as file:
            file.write(struct.pack("<Q", len(header)) + header)
            file.flush()
            cap_memory(150 << 20)
            with pytest.raises(ValueError, match="its header is not|no valid dtype"):
                rp.load(file.name)
