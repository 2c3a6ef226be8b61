"""`itertools` is captured, and loops over it and over progress bars are linked."""

import io
import itertools
import time

import numpy as np
import pytest
from harness import outcome, same_as_python
from numpy.testing import assert_allclose
from tqdm import tqdm, trange

import reprise as rp


def trips(function):
    return sum(loop.trips for loop in rp.explain(function).loops)


def compiled(source):
    scope = {**vars(itertools), "__name__": __name__}
    exec(source, scope)
    return scope["f"]


SHORT = """
    product('ab', [1.5, n], repeat=2) | product(range(n), ()) | product(range(7, 0, -3))
    combinations('abcd', n) | combinations(range(n), 4) | combinations_with_replacement('abc', n)
    permutations([1, 'b', n]) | permutations('abcd', n) | permutations('a', 3)
    pairwise('abcd') | pairwise([n]) | accumulate([1, n, 2.5])
    accumulate('abc', max, initial='b') | chain('ab', [], range(n)) | chain.from_iterable(['ab', (n,)])
    chain([1], 5) | islice(count(n, 0.5), 4) | islice('abcdefg', 1, None, n)
    islice('abcdefg', 5, n) | repeat('a', n) | repeat(1, -n)
    islice(repeat(n), 3)
"""


@pytest.mark.parametrize("expression", [part.strip() for line in SHORT.split("\n") for part in line.split("|") if line])
def test_an_iterator_gives_pythons_items_inside_and_after_the_call(expression):
    def scenario(jit):
        f = jit(compiled(f"def f(n):\n it = {expression}\n return next(it, None), next(it, None), type(it), it"))
        g = jit(compiled(f"def f(n):\n return list({expression})"))
        results = [outcome(f, n) for n in (2, 2, 3)]
        rests = [(r[:3], type(r[3]), outcome(list, r[3])) if type(r) is tuple else repr(r) for r in results]
        return repr((rests, [outcome(g, n) for n in (2, 2, 3)]))

    same_as_python(scenario)


@pytest.mark.parametrize(
    "expression", ["islice('ab', -1)", "product('a', repeat=-1)", "combinations(1, 2)", "count('a')"]
)
def test_bad_arguments_raise_pythons_errors(expression):
    same_as_python(lambda jit: repr(outcome(jit(compiled(f"def f():\n return {expression}")))), strict=False)


@pytest.mark.parametrize(
    "loop",
    [
        "i, j in product(range(n), [0.5, 2.0, 4.0] * 10)",
        "i, j in combinations(range(n), 2)",
        "i, j, _ in permutations(range(n // 4), 3)",
        "i, j in pairwise(range(30 * n))",
        "i, j in enumerate(accumulate(range(30 * n)))",
        "i, j in zip(count(3), chain(range(15 * n), repeat(2, 15 * n)))",
        "i, j in enumerate(islice(count(), 5, 60 * n, 2))",
    ],
)
def test_a_loop_over_an_iterator_links(loop):
    def scenario(jit):
        f = jit(compiled(f"def f(n):\n s = 0.0\n for {loop}:\n  s = s % 1000 * 0.5 + i * 3 - j\n return s"))
        return f(60), f(64)

    (function,) = same_as_python(scenario)
    assert trips(function) > 3000, rp.explain(function)


def decay(x, bar, stop=None):
    for step in bar:
        if step == stop:
            break
        x = x - 0.001 * x * x
    return x.sum()


@pytest.mark.parametrize("transform", [lambda f: f, rp.grad])
@pytest.mark.parametrize("stop", [None, 1500])
def test_a_loop_over_a_bar_links_and_ends_at_the_right_count(transform, stop):
    f, x = rp.jit(transform(decay)), np.array([1.0, 2.0])
    for _ in range(2):
        bar = trange(2000, file=(shown := io.StringIO()))
        assert_allclose(f(x, bar, stop), transform(decay)(x, range(2000), stop), rtol=1e-12)
        assert bar.n == (stop or 2000) and bar.disable and f"{bar.n}/2000" in shown.getvalue().split("\r")[-1]
    assert trips(f) > 2500


class Watched(tqdm):
    """Ends its loop once it has been drawn a few times, and has gone some way."""

    def display(self, *args, **kwargs):
        self.counts.append(self.n)
        self.wants_more = len(self.counts) < 4 or self.n < 20_000


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_bar_moves_while_its_loop_runs(by_hand, monkeypatch):
    @rp.jit
    def f(bar):
        count = 0
        for _ in itertools.count() if by_hand else bar:
            if not bar.wants_more:
                break
            count += 1
            if by_hand:
                bar.update()
        return count

    monkeypatch.setattr(Watched, "counts", [], raising=False)
    bar = Watched(range(10**15), mininterval=0.02, file=io.StringIO())
    bar.miniters = 1000  # On a slow machine the bar would be due in every trip that is recorded.
    start, count = time.time(), f(bar)
    assert bar.n == count and trips(f) > count // 2
    assert 0 == bar.counts[0] < bar.counts[1] < bar.counts[2] <= count and bar.last_print_t >= start


def test_a_gradient_that_prints_now_and_then_stays_linked(capsys):
    def loss(x):
        x = x.copy()
        for step in trange(3000, file=io.StringIO()):
            x -= 0.001 * x * x
            if step % 500 == 0:
                print(f"{step}: {x.sum():.3f}")
        return x.sum()

    x, slope = np.array([1.0, 2.0]), rp.jit(rp.grad(loss))
    loss(x)
    printed = capsys.readouterr().out
    wanted = rp.grad(decay)(x, range(3000))
    for _ in range(3):
        assert_allclose(slope(x), wanted, rtol=1e-12)
    assert capsys.readouterr().out == 3 * printed and trips(slope) > 8000
