"""The state and definitions around each generated program. The fuzzer runs this file afresh for each."""

import collections
import contextlib
import dataclasses
import enum
import functools
import math  # noqa: F401
import operator  # noqa: F401

import reprise as rp

G0, G1, GS = 2, 0.5, "ab"
GT = rp.asarray([1.0, 2.0, -1.0])
GL = [1, 2.5, 3]
GD = {"a": 1, "b": 2.0}
GSET = {1, 2}
GQ = collections.deque([1, 2], maxlen=4)
GO = collections.OrderedDict(a=1, b=2)
GDD = collections.defaultdict(int)
GC = collections.Counter(a=2)
LOG = []

Pair = collections.namedtuple("Pair", "left right")


class Mode(enum.Enum):
    LOW = 1
    HIGH = 3


@dataclasses.dataclass
class Point:
    x: float
    y: float = 1.0
    tags: list = dataclasses.field(default_factory=list)


class Noted:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner=None):
        return self if instance is None else getattr(instance, self.name, 7)

    def __set__(self, instance, value):
        LOG.append("set " + self.name)
        setattr(instance, self.name, value)

    def __delete__(self, instance):
        instance.__dict__.pop(self.name, None)


class Base:
    shared = 1
    noted = Noted()

    def __init__(self, a=1):
        self.a = a
        self.items = [a]

    @property
    def double(self):
        return self.a * 2

    @double.setter
    def double(self, value):
        self.a = value - 1

    def scale(self, value):
        return value * self.shared

    @classmethod
    def make(cls, a):
        return cls(a)

    @staticmethod
    def twice(value):
        return value + value


class Derived(Base):
    def scale(self, value):
        return super().scale(value) + self.a

    def __getattr__(self, name):
        if name == "extra":
            return 11
        raise AttributeError(name)


@functools.total_ordering
class Number:
    __slots__ = ("v",)

    def __init__(self, v):
        self.v = v

    def __add__(self, other):
        return Number(self.v + other.v) if isinstance(other, Number) else NotImplemented

    def __radd__(self, other):
        return Number(other + self.v)

    def __mul__(self, other):
        return Number(self.v * other)

    def __neg__(self):
        return Number(-self.v)

    def __eq__(self, other):
        return isinstance(other, Number) and self.v == other.v

    def __lt__(self, other):
        LOG.append("lt")
        return self.v < other.v

    def __bool__(self):
        return self.v > 0

    def __getitem__(self, index):
        if index > 1:
            raise IndexError(index)
        return self.v + index

    def __call__(self, value, by=1):
        return self.v * by + value

    def __format__(self, spec):
        return f"<{self.v}>"


class Guard:
    def __init__(self, swallows):
        self.swallows = swallows

    def __enter__(self):
        LOG.append("enter")
        return 5

    def __exit__(self, kind, error, traceback):
        LOG.append(kind and kind.__name__)
        return self.swallows


class Failure(Exception):
    def __init__(self, code):
        super().__init__("failure", code)
        self.code = code


BOX, CELL = Base(3), Number(2)


@contextlib.contextmanager
def raised_by(amount):
    global G0
    G0 += amount
    try:
        yield G0
    finally:
        G0 -= amount


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        LOG.append((function.__name__, len(args), sorted(kwargs)))
        return function(*args, **kwargs)

    return wrapper


def affine(value, scale=2, *rest, shift=1, **named):
    return value * scale + shift + sum(rest) + len(named)


def depth(count):
    return 0 if count <= 0 else 1 + depth(count - 1)


def running(start):
    try:
        for step in range(3):
            start += (yield start + step) or 1
    except Failure as failure:
        yield failure.code
    finally:
        LOG.append("closed")
    return start


def chained(items):
    total = yield from running(1)
    yield from items[:3]
    yield total


def counter():
    count = 0

    def bump(by=1):
        nonlocal count
        count += by
        return count

    return bump


BUMP = counter()
PARTIAL = functools.partial(affine, shift=3)
HIDDEN = rp.opaque(lambda value: LOG.append("opaque") or value)
NOTE = rp.static_code(lambda *values: LOG.append(len(values)))
NESTED = rp.jit(lambda value: value * G0 + 1)
