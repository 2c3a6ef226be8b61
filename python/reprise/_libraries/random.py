"""The rules for Python's `random`. Its distributions are Python code, which is followed down to three native draws."""

from __future__ import annotations

import math
import random
from typing import Any

import numpy as np

from reprise._capture import rules
from reprise._define import define
from reprise._libraries.streams import Kind, Source, add_method, draw, integers, rp

_RANDOM = Kind(
    random.Random, lambda self: (self,), lambda self: random.Random(0), random.Random.getstate, random.Random.setstate
)
_FOLLOWED = """
    betavariate binomialvariate choice expovariate gammavariate gauss lognormvariate normalvariate
    paretovariate randint randrange triangular uniform vonmisesvariate weibullvariate
"""
_LARGEST_SAMPLE, _LARGEST_POOL = 5, 21  # Up to the first, `random` takes from a copy of a population up to the second.
_MOST_WEIGHTS = 16  # Each outcome is a path of its own.


def _uniform(source: Source) -> Any:
    return draw(source, "random", ())


def _bits(source: Source, k: Any) -> Any:
    return draw(source, "bits", (), integers(k))


def _below(source: Source, n: Any) -> Any:
    return draw(source, "below", (), integers(n))


def _shuffle(self: Any, x: Any) -> Any:
    """A linked loop can hold only a list of numbers, and CPython is quicker than regions."""
    if type(self) is not random.Random or type(x) is not list or not x or type(x[0]) not in (int, float):
        return NotImplemented
    for last in range(len(x) - 1, 0, -1):
        other = self._randbelow(last + 1)  # type: ignore[attr-defined]
        x[last], x[other] = x[other], x[last]
    return None


def _choices(self: Any, population: Any, weights: Any = None, *, k: Any = 1) -> Any:
    """As `random` does it, with a search in the place of `itertools` and `bisect`."""
    length = len(population)
    if weights is None:
        return [population[math.floor(self.random() * length)] for _ in range(k)]
    if type(weights) not in (list, tuple, np.ndarray) or len(weights) != length or not 0 < length <= _MOST_WEIGHTS:
        return NotImplemented
    bounds = [weights[0]]
    for index in range(1, length):
        bounds.append(bounds[-1] + weights[index])
    if not 0 < (total := bounds[-1] + 0.0) < math.inf:
        return NotImplemented
    return [population[_place_among(bounds, self.random() * total, 0, length - 1)] for _ in range(k)]


def _sample(self: Any, population: Any, k: Any) -> Any:
    """The same draws as `random` makes, with arithmetic in the place of its list or set."""
    if type(self) is not random.Random or type(population) not in (list, range, str, tuple) or type(k) is not int:
        return NotImplemented
    length = len(population)
    if not 0 < k <= min(length, _LARGEST_SAMPLE):
        return NotImplemented
    places = _from_pool(self, length, k, ()) if length <= _LARGEST_POOL else _distinct(self, length, k, ())
    return [population[place] for place in places]


def _from_pool(self: Any, length: int, k: int, moves: tuple[tuple[int, int], ...]) -> tuple[int, ...]:
    """Each one that is taken is replaced by the last."""
    place = self._randbelow(length)
    taken = _after(moves, place)
    if k == 1:
        return (taken,)
    return (taken, *_from_pool(self, length - 1, k - 1, (*moves, (place, _after(moves, length - 1)))))


def _after(moves: tuple[tuple[int, int], ...], place: int) -> int:
    if not moves:
        return place
    before, (target, moved) = _after(moves[:-1], place), moves[-1]
    return before + (place == target) * (moved - before)


def _distinct(self: Any, length: int, k: int, taken: tuple[int, ...]) -> tuple[int, ...]:
    place = self._randbelow(length)
    while taken and _is_among(place, taken):
        place = self._randbelow(length)
    return (*taken, place) if k == 1 else _distinct(self, length, k - 1, (*taken, place))


def _is_among(place: int, taken: tuple[int, ...]) -> bool:
    return place == taken[0] if len(taken) == 1 else (place == taken[0]) | _is_among(place, taken[1:])


def _place_among(bounds: list[Any], x: Any, low: int, high: int) -> int:
    if low >= high:
        return low
    middle = (low + high) // 2
    return _place_among(bounds, x, low, middle) if x < bounds[middle] else _place_among(bounds, x, middle + 1, high)


def install() -> None:
    cls: Any = random.Random
    rp.capture.add_python_generator(cls(0))
    add_method(_RANDOM, cls.random, _uniform, "", "operand", "random.random")
    add_method(_RANDOM, cls.getrandbits, _bits, "k", "operand", "random.getrandbits")
    add_method(_RANDOM, cls._randbelow, _below, "n", "operand")
    for name in _FOLLOWED.split():
        if hasattr(cls, name):
            define(getattr(cls, name), name=None if name == "binomialvariate" else f"random.{name}")
    define(cls.choices, _choices, name="random.choices")
    define(cls.sample, _sample, name="random.sample")
    define(cls.shuffle, _shuffle, name="random.shuffle")
    for seeding in (cls, cls.seed, cls.getstate, cls.setstate):
        rules.rule(seeding, "outside_state")
