"""Recording has a budget: what does not gain is CPython's, and what does is kept."""

import copy
import heapq
import io
import marshal
import math
import pickle
import random
import sys
import types
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from harness import eager_grad, outcome
from observe import describe

import reprise as rp


@dataclass
class Particle:
    x: float
    v: float


def particles(count, seed=0):
    generator = random.Random(seed)
    return [Particle(generator.random(), generator.random()) for _ in range(count)]


def notes(f):
    return {note.name for note in rp.explain(f).notes}


def merge_sort(a):
    if len(a) < 2:
        return a
    left, right, merged = merge_sort(a[: len(a) // 2]), merge_sort(a[len(a) // 2 :]), []
    while left and right:
        merged.append((left if left[0] < right[0] else right).pop(0))
    return merged + left + right


def bounce(items):
    for _ in range(8):
        for item in items:
            item.x += 0.1 * item.v
            if id(item) and item.x > 1:
                item.v = -item.v
    return items


def spin(trips):
    total = 0.0
    for i in range(trips):
        total = total * 0.999 + math.sin(i)
    return total


def test_a_recursion_is_cpythons_from_the_middle_of_its_first_call():
    f, generator = rp.jit(merge_sort), random.Random(0)
    for _ in range(6):
        numbers = [generator.random() for _ in range(1000)]
        assert f(numbers) == sorted(numbers)
    assert f.stats.recordings == 1 and {"costly", "rested"} <= notes(f) and len(rp.explain(f).regions) < 100


def test_the_calls_that_a_function_makes_of_itself_do_not_shorten_its_wait():
    @rp.jit
    def count(n):
        return n if n < 2 else count(n - 1) + count(n - 2)

    assert [count(n) for n in (22, 23, 22)] == [17711, 28657, 17711]
    assert count.stats.recordings == 1 and count.stats.calls > 100_000


def test_a_walk_over_objects_is_handed_over_with_every_write_made_once():
    f = rp.jit(bounce)
    for seed in range(4):
        assert f(particles(1500, seed)) == bounce(particles(1500, seed))
    assert f.stats.recordings <= 2 and "rested" in notes(f)


@pytest.mark.parametrize(
    "costly", [lambda items: len(bounce(items)), lambda items: len(merge_sort([p.x for p in items]))]
)
def test_a_loop_after_the_costly_part_still_links(costly):
    f = rp.jit(lambda items: costly(items) + spin(1_000_000))
    wanted = 1500 + spin(1_000_000)
    assert [f(particles(1500)) for _ in range(3)] == [wanted] * 3
    assert sum(loop.trips for loop in rp.explain(f).loops) > 2_990_000
    assert "costly" in notes(f) and "rested" not in notes(f)


def test_a_loop_with_many_paths_may_spend_what_its_trips_will_save():
    def walk(draws):
        a, b, c = 0.0, 0.0, 0.0
        for u in draws:
            if u < 0.2:
                a += 1
            elif u < 0.5:
                b += u
            elif u < 0.7:
                c -= u
            if a > b / 2:
                a -= 0.25
            if c < -b:
                c *= 0.5
            if u * 7 % 1 < 0.3:
                b -= 0.125
            if u * 11 % 1 < 0.4:
                c += 0.0625
        return a, b, c

    draws = np.random.default_rng(0).random(100_000)
    f = rp.jit(walk)
    assert f(draws) == walk(draws)
    assert sum(loop.trips for loop in rp.explain(f).loops) > 95_000 and not {"costly", "rested"} & notes(f)


def test_a_loop_of_unknown_length_may_spend_what_its_trips_have_shown():
    def spread(items, contacts):
        events, count = [(0.0, "wake", 0)], 0
        while events:
            now, kind, who = heapq.heappop(events)
            if kind == "sleep":
                items[who].x = -1.0
            elif items[who].x >= 0 and items[who].v < 2:
                items[who].v = 2.0
                heapq.heappush(events, (now + 3, "sleep", who))
                for other, wait in contacts[who]:
                    count += 1
                    if wait * items[other].x < 0.6 and items[other].v < 2:
                        heapq.heappush(events, (now + wait, "wake", other))
        return count, now

    generator = random.Random(0)
    contacts = [[(generator.randrange(2000), generator.random()) for _ in range(3 + i % 9)] for i in range(2000)]
    f = rp.jit(spread)
    count, end = spread(particles(2000), contacts)
    assert [f(particles(2000), contacts) for _ in range(2)] == [(count, end)] * 2
    assert sum(loop.trips for loop in rp.explain(f).loops) > count > 10_000 and not {"costly", "rested"} & notes(f)


@pytest.mark.parametrize("transform", [lambda f: f, rp.grad])
def test_a_rare_path_joins_its_loop_within_a_few_calls(transform):
    def wind(x):
        for i in range(400):
            for _ in range(20):
                x = np.sin(x) + 0.5
            if i % 40 == 39:
                x = x * 0.5
            elif i % 40 == 29:
                x = x + 0.25
            elif i % 40 == 19:
                x = x - 0.125
        return x.sum()

    def entries(calls):
        for _ in range(calls):
            f(np.ones(3))
        return sum(loop.entries for loop in rp.explain(f).loops)

    f = rp.jit(transform(wind))
    early = entries(10)
    assert 0 < entries(4) - early < 4 * 10


def test_a_long_list_whose_length_varies_is_not_recorded_for_each():
    f = rp.jit(lambda words: [*words, "end"])
    for count in range(300, 310):
        assert f(["word"] * count) == ["word"] * count + ["end"]
    assert f.stats.recordings <= 4


def test_what_was_too_costly_is_tried_again_with_more():
    def weigh(x, items):
        if len(items) == 1:
            return x * items[0].x
        return weigh(x, items[: len(items) // 2]) + weigh(x, items[len(items) // 2 :])

    f, x, items = rp.jit(weigh), np.ones(4096), particles(500)
    wanted = weigh(x, items)
    np.testing.assert_allclose(f(x, items), wanted)
    assert "costly" in notes(f)
    while f.stats.replays == 0 and f.stats.calls < 100_000:
        f(x, items[:1])
    assert 64 < f.stats.calls < 100_000
    for _ in range(3):
        np.testing.assert_allclose(f(x, items), wanted)
    assert f.stats.replays >= 3


@pytest.mark.parametrize(
    ("function", "rests"),
    [(lambda a: a.T, True), (lambda a: math.sin(float(a[0]) / 4), True), (lambda a: a + a[0], False), (np.sum, False)],
)
def test_a_few_views_and_numbers_are_left_to_numpy(function, rests):
    f, a = rp.jit(lambda a: function(a)), np.arange(8.0)
    results = [f(a) for _ in range(2000)]
    np.testing.assert_array_equal([results[1], results[-1]], [function(a)] * 2)
    assert 0 < f.stats.replays < 1500 if rests else f.stats.replays == 1999


def test_strict_has_no_budget():
    f, items = rp.jit(lambda items: sum([item.x * item.v for item in items]), strict=True), particles(3000)
    assert len({f(items) for _ in range(3)}) == 1 and f.stats.replays == 2 and not notes(f)


@pytest.mark.parametrize("consume", [sum, max, sorted, list, np.array])
def test_cpython_goes_through_a_long_list(consume):
    f, numbers = rp.jit(lambda a: consume(a)), np.random.default_rng(0).random(20_000).tolist()
    np.testing.assert_array_equal(f(numbers), consume(numbers))
    assert sum(region.guards for region in rp.explain(f).regions) < 50


def test_after_a_hand_over_errors_warnings_and_cleanup_are_cpythons():
    def inner(item, last):
        if item is last:
            warnings.warn("the last one", stacklevel=3)
            raise KeyError(sys._getframe(2).f_code.co_name)
        return item.x

    def run(items, log):
        def middle(item):
            return inner(item, items[-1])

        try:
            for index, item in enumerate(item for item in items if item.v > -1):
                log.append((index, middle(item), id(log) > 0))
        finally:
            log.append("done")

    def observe(function):
        log = []
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            error = outcome(function, particles(8000), log)
        return describe((error, log)), [(warning.filename, warning.lineno) for warning in heard]

    f = rp.jit(run)
    assert observe(f) == observe(f) == observe(run)
    assert "costly" in notes(f)


@pytest.mark.parametrize(
    ("period", "size", "needs_step"),
    [(1, 100, False), (50, 100, False), (1, 50_000, True)],
    ids=["a break in each trip", "a rare break", "a large array"],
)
def test_a_followed_write_is_made_by_a_flow_or_becomes_a_step_once(period, size, needs_step):
    def history(rate):
        states, x = np.zeros(size), rate * 1.0
        for i in range(100):
            x = np.sin(x) + rate
            states[i] = x
            if i % period == 0:
                print(i, file=io.StringIO())
        return states @ states

    f = rp.jit(rp.grad(history))
    for rate in (0.5, 0.6, 0.7, 0.8, 0.9):
        np.testing.assert_allclose(f(rate), eager_grad(history)(rate))
    regions = rp.explain(f).regions
    steps = sum(region.runs for region in regions if region.end and region.end.name == "followed_write")
    assert f.stats.replays >= 2 and "bounded" not in notes(f)
    assert steps > 400 if needs_step else steps < 50


def density(x):
    return -0.5 * np.sum(x**2)


def test_the_copies_that_a_pool_sends_are_recorded_once():
    sent = pickle.dumps(rp.jit(density))
    copies = [pickle.loads(sent) for _ in range(5)]
    assert [f(np.full(3, 2.0)) for f in copies] == [-6] * 5
    assert [f.stats.replays for f in copies] == [0, 1, 1, 1, 1]


class Scaled:
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, x):
        return x * self.scale


def test_copies_keep_their_own_data_and_strictness():
    copies = [pickle.loads(pickle.dumps(rp.jit(Scaled(float(k))))) for k in range(5)]
    assert [f(np.ones(1))[0] for f in copies] == list(range(5)) and copies[-1].stats.replays == 1
    pickle.loads(pickle.dumps(rp.jit(print)))(end="")
    with pytest.raises(rp.CaptureError):
        copy.deepcopy(rp.jit(print, strict=True))(end="")


def test_functions_that_are_sent_by_value_are_recorded_once_too():
    def receive():
        scope = {"np": np}
        for function in (density, lambda x: density(x) + 1):
            made = types.FunctionType(marshal.loads(marshal.dumps(function.__code__)), scope)
            scope[function.__name__] = made
        return copy.copy(rp.jit(made))

    copies = [receive() for _ in range(3)]
    assert [f(np.full(3, 2.0)) for f in copies] == [-5] * 3
    assert [f.stats.replays for f in copies] == [0, 1, 1]
