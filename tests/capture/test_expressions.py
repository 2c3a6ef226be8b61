"""Builtins, operators and container methods: each expression, on changing inputs, against CPython and with no break."""

import collections
import dataclasses
import enum
import fractions
import functools
import heapq
import math
import numbers
import operator
import types
import typing

import numpy as np
import pytest
from harness import outcome, same_as_python
from world import Base, Derived, Mode, Number, Pair, Point, affine

import reprise as rp


class Level(enum.IntEnum):
    ONE = 1


class Text(str):
    def __radd__(self, other):
        return "reflected"


class Index:
    def __index__(self):
        return 1


class Sized:
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size


class Table(dict):
    def __missing__(self, key):
        return key * 2


class Lazy:
    def __init__(self, n):
        self.n = n

    @functools.cached_property
    def value(self):
        return self.n + 1

    twice = functools.partialmethod(lambda self, k: self.value * k, 2)


describe = functools.singledispatch(lambda value: "other")
describe.register(int, lambda value: "int")

NAMES = dict(
    dataclasses=dataclasses, Lazy=Lazy, describe=describe,
    collections=collections, fractions=fractions, functools=functools, heapq=heapq, math=math, numbers=numbers, np=np,
    operator=operator, rp=rp, types=types, typing=typing, Base=Base, Derived=Derived, Index=Index, Level=Level, Mode=Mode,
    Number=Number, Pair=Pair, Point=Point, Sized=Sized, Table=Table, affine=affine, TEXT=Text("t"),
)  # fmt: skip

# n is a number, s a string, l a list, d a dict, q a deque, o an OrderedDict and t a tensor.
WORKING = """
    n + 1, n - 0.5, n * n, n / 4, n // 2, n % 2, n ** 2, -n, +n, abs(n), divmod(n, 2), round(n / 3, 1), pow(2, 5, 7)
    int(n), float(n), bool(n), str(n), repr(s), complex(n, 1), hash(s), int(n) << 2 | 1 ^ 4 & 5, ~int(n), hex(int(n))
    math.exp(n), math.floor(n), math.isnan(n), math.hypot(n, 1), math.fsum(v for v in l), math.prod(t.shape), n.real
    f'{n:>8.3f}{s!r:^9}{l}{d}', '%s=%d' % (s, n), '{0}{k}'.format(s, k=n), format(n), ascii(s), chr(97), ord(s[0])
    s.upper(), s.split('a'), s[::-1], s + 'x', s * 2, 'a' in s, s.startswith('a'), '-'.join(c for c in s), s < 'b', s.encode()
    l[0], l[-1], l[1:], l + l, l * 2, 2 * l, len(l), n in l, l.index(l[-1]), l.count(1), l == [1, 2], l < [2], l[Index()]
    l.append(n), l.pop(), l.insert(0, n), l.extend(l), l.remove(n), l.reverse(), l.sort(key=abs), l.pop(0), l
    l.clear(), l.extend(v for v in (n, 2)), l.copy(), operator.iadd(l, (3,)), operator.setitem(l, slice(1), iter('ab'))
    tuple(l), list(d), set(l), frozenset(l), dict(d, z=n), dict(zip(s, l)), dict.fromkeys(l, n), (*l, *s), {**d, 'z': n}
    d['a'], d.get('z', n), 'a' in d, len(d), list(d.items()), list(reversed(d)), d | {'z': 1}, d == {'a': n}, d.keys() & {'a'}
    d.pop('a'), d.setdefault('z', n), d.update(y=n), d.update([('x', 1)]), d.popitem(), ('z', n) in d.items(), d.copy()
    {1, 2} | set(l), {1, 2} <= set(l), {9, 1, 17}.difference(l), {v * 8 for v in range(9)} - {8}, {(1, s): 2}[1, s]
    q.append(n), q.appendleft(0), q.popleft(), q.rotate(), q[0], len(q), q.maxlen, sum(q), list(reversed(q)), q.extend(l)
    o.move_to_end('a'), o.popitem(last=False), o.update(z=n), list(o.values()), collections.OrderedDict(o, y=1), o
    collections.Counter(s).most_common(1), collections.deque(l, maxlen=2), collections.defaultdict(list, a=[n])['b']
    collections.ChainMap({'z': n}, d)['a'], Table(a=1)[s], Table(a=n), types.SimpleNamespace(a=n, b=l).b
    Pair(n, s)._asdict(), Pair._make(iter(l[:2])), Pair(1, n) == (1, n), Pair(n, 2).left, Point(n) == Point(1), Point(n, tags=l)
    sum(l), sum(v / 10 for v in l), sum([l, l], []), sum([t, t], t), min(l), max(l, key=lambda v: -v), min([], default=s)
    any(v > n for v in l), all(l), sorted(l, reverse=True), sorted(d, key=d.get), sorted([(n, s), (1, 'b')]), max(n, 1, 2)
    [v.v for v in sorted(map(Number, l))], max(Number(n), Number(1)).v, (Number(n) + Number(1)).v, (1 + Number(n)).v
    list(zip(l, s)), list(enumerate(s, 2)), list(map(pow, l, l)), list(filter(None, l)), list(reversed(range(1, 9, 3)))
    list(iter(l.pop, 1)), next(iter(()), n), list(Number(n)), 1 in Number(n), range(9)[2:], len(range(int(n))), slice(n).stop
    functools.reduce(operator.mul, l), functools.partial(affine, n, shift=2)(3), operator.itemgetter(0, -1)(l)
    operator.attrgetter('a', 'double')(Base(n)), operator.methodcaller('scale', 2)(Derived(n)), operator.not_(l)
    isinstance(n, (int, str)), isinstance(n, float | None), isinstance(n, numbers.Integral), issubclass(Derived, Base)
    isinstance(l, collections.abc.Sequence), isinstance(t, rp.Tensor), type(n).__name__, callable(l), callable(Number(1))
    getattr(Derived(n), 'extra'), hasattr(Base(), 'extra'), vars(Base(n)), Base.twice(n), Derived.make(n), Base.__mro__[0]
    Mode.LOW.name, Mode['HIGH'].value, Mode(1) is Mode.LOW, {Mode.LOW: n}[Mode.LOW], Level.ONE + n, n < Level.ONE, s + TEXT
    len(Sized(2)), bool(Sized(0)), range(Index()), heapq.heappush(l, n), heapq.heappop(l), fractions.Fraction(1, 3) * 3 > 1
    np.float32(n) * 2, np.sqrt(4.0), t * np.float32(n), t + np.ones(3), np.int64(2) + 1, np.arange(3).shape, t.dtype == np.float32
    float(t[0]), t.sum().item(), t.tolist(), int(t[1]), bool(t[2]), l[t.argmin()], math.sin(t[0]), [v * n for v in t], len(t)
    t * n, n - t, t ** 2, t @ t, -t, t[int(n) % 3], t[: int(n) % 3], t.T.shape, rp.stack([t, t]) + [1, 2, n], t == None
    [str(v) for v in (list[int], int | None, typing.Optional[int]) if v is None], str(KeyError(s)), repr(ValueError(n, 1))
    sorted(l, key=functools.cmp_to_key(lambda a, b: b - a)), Lazy(n).value, describe(n), describe(s), Lazy(n).twice()
    operator.countOf(l, 1), operator.indexOf(l, 3), operator.concat(l, l), list(Mode.__members__), 'scale' in vars(Base)
    dataclasses.asdict(Point(n, tags=l)), heapq.nsmallest(2, l)
    l.append, (1).__add__(2), d.items().__len__(), object.__new__(Base), super(Derived, Derived(n)).scale(2)
"""
FAILING = """
    n / 0 | n + s | s + n | l + n | l * s | -s | l < n | l[9] | l[s] | d['z'] | n[0] | len(n) | iter(n) | next(l) | int(s)
    s.nothing | Base.nothing | Base().nothing | Derived().nothing | math.nothing | nothing | n() | affine() | affine(1, value=2)
    affine(*n) | affine(**n) | affine(1, a=1, **d) | [*n] | {**n} | min([]) | sum(l, s) | sum([s]) | l.index(99) | l.remove(99)
    [].pop() | d.pop('z') | dict([1]) | dict([(1, 2, 3)]) | set().remove(1) | range(s) | reversed(n) | 1 in n | Mode(7)
    list(zip(l, s * 9, strict=True)) | list(zip(s * 9, l, strict=True)) | Number(1) + 1 | Pair(1) | Base(1, 2) | math.sqrt(-1)
    t + rp.ones(4) | t[7] | float(t) | setattr(Number(1), 'w', 1) | setattr(Pair(1, 2), 'left', 1) | delattr(Base(), 'z')
    [d.update(z=1) for _ in d] | [q.append(1) for _ in q] | functools.reduce(max, []) | sorted([1, s]) | iter(t[0])
"""


def _scenario(source, jit):
    function = jit(eval(f"lambda n, s, l, d, q, o, t: ({source})", dict(NAMES)))
    results = []
    for n, s in [(2, "ab"), (2, "ab"), (2, "ab"), (3, "cab"), (5, "a"), (5, "a"), (1.5, "ba"), (2, "ab")]:
        state = [1, n, 3], {"a": n, "b": 1}, collections.deque([1, n], 2), collections.OrderedDict(a=n, b=2)
        results.append((outcome(function, n, s, *state, rp.asarray([n, -1.0, 0.5])), state))
    return results


@pytest.mark.parametrize("source", WORKING.strip().splitlines(), ids=lambda source: source.strip()[:40])
def test_an_expression_is_captured(source):
    assert not any(isinstance(result, Exception) for result, _ in _scenario(source, lambda f: f)[:6])
    (function,) = same_as_python(functools.partial(_scenario, source))
    assert function.stats.replays >= 2, rp.explain(function)


@pytest.mark.parametrize(
    "source", [part.strip() for line in FAILING.strip().splitlines() for part in line.split(" | ")]
)
def test_an_error_is_cpythons_and_is_no_break(source):
    assert all(isinstance(result, Exception) for result, _ in _scenario(source, lambda f: f))
    (function,) = same_as_python(functools.partial(_scenario, source))
    assert function.stats.replays >= 2, rp.explain(function)
