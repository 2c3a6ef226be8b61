"""Bodies for the builtin functions that call back into Python."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from reprise._capture.support import (
    DONE,
    MISSING,
    StandIn,
    alias,
    bind,
    call_failing,
    call_unknown,
    has_method,
    is_iterable,
    is_number,
    is_subtype,
    look_up,
    posing_as,
    seal,
    type_name,
)
from reprise._core import capture as _native

is_following = _native.is_following
sum_numbers = alias(sum)
sum_exactly = alias(math.fsum)
_ARGS = vars(BaseException)["args"]
_MESSAGE = vars(ImportError)["msg"]


def sum_(iterable: Any, /, start: Any = 0) -> Any:
    """CPython adds a leading run of plain numbers in its own way, with compensation."""
    items = iter(iterable)
    if issubclass(type(start), (str, bytes, bytearray)):
        call_failing(sum, (), start)
    numbers = []
    item = next(items, DONE)
    while is_number(item) and is_number(start) and not is_following():
        numbers.append(item)
        item = next(items, DONE)
    total = sum_numbers(numbers, start) if numbers else start
    while item is not DONE:
        total = total + item
        item = next(items, DONE)
    return total


def fsum(iterable: Any, /) -> Any:
    """A transform can follow only plain additions."""
    items = list(iterable)
    return sum([float(item) for item in items], 0.0) if is_following() else sum_exactly(items)


def distance(p: Any, q: Any, /) -> Any:
    """`math.dist`, which takes the norm as `math.hypot` does."""
    if type(p) not in (list, tuple, np.ndarray) or type(q) not in (list, tuple, np.ndarray):
        return call_unknown(math.dist, p, q)
    a, b = list(p), list(q)
    if len(a) != len(b) or not all([is_number(x) or type(x) is np.float64 for x in a + b]):
        return call_unknown(math.dist, p, q)
    return math.hypot(*[float(a[i]) - float(b[i]) for i in range(len(a))])


def product(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def interpolate(template: str, values: Any, /) -> Any:
    """`template % values` for a subclass of tuple."""
    if type(values) is tuple or not is_subtype(type(values), tuple):
        return call_unknown(str.__mod__, template, values)
    return str.__mod__(template, tuple.__getitem__(values, slice(None)))


def _are_alike(a: Any, b: Any) -> bool:
    if type(a) is np.float64 or type(a) is np.float32:
        return type(a) is type(b) or (is_number(b) and is_following())
    return is_number(a) and (is_number(b) or (type(b) is np.float64 and is_following()))


def extreme(function: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """A body for `min` or `max`."""

    def body(first: Any, /, *others: Any, key: Any = None, default: Any = MISSING) -> Any:
        if others and default is not MISSING:
            call_failing(function, first, *others, default=default)
        best = best_key = MISSING
        for item in (first, *others) if others else first:
            item_key = item if key is None else key(item)
            if key is None and _are_alike(item, best):
                best = best_key = function(best, item)  # One run-time value, where a comparison would be a branch.
            elif best is MISSING or beats(item_key, best_key):
                best, best_key = item, item_key
        if best is MISSING:
            return call_failing(function, ()) if default is MISSING else default
        return best

    return body


def extreme_by_branching(function: Any, best: Any, item: Any, /, *others: Any) -> Any:
    """It has no loop, whose position in `others` would be a number that varies."""
    if item < best if function is min else item > best:
        best = item
    return extreme_by_branching(function, best, *others) if others else best


def any_(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def reduce(function: Any, iterable: Any, initial: Any = MISSING, /) -> Any:
    if not is_iterable(iterable):
        call_failing(functools.reduce, function, iterable)
    for item in iterable:
        initial = item if initial is MISSING else function(initial, item)
    return call_failing(functools.reduce, function, ()) if initial is MISSING else initial


def _by_comparison(holds: Callable[[Any, Any], Any]) -> Any:
    def method(self: Any, other: Any) -> Any:
        if type(other) is not _KEY_WRAPPER:
            raise TypeError("other argument must be K instance")
        return holds(self.compare(self.obj, other.obj), 0)

    return method


@seal
class KeyWrapper(StandIn):
    __slots__ = ("compare", "obj")

    def __init__(self, compare: Any, obj: Any = None) -> None:
        self.compare = compare
        self.obj = obj

    def __call__(self, obj: Any) -> KeyWrapper:
        return _KEY_WRAPPER(self.compare, obj)

    def _genuine(self) -> Any:
        return functools.cmp_to_key(self.compare)(self.obj)

    __lt__, __le__, __eq__ = _by_comparison(operator.lt), _by_comparison(operator.le), _by_comparison(operator.eq)
    __gt__, __ge__, __ne__ = _by_comparison(operator.gt), _by_comparison(operator.ge), _by_comparison(operator.ne)


_KEY_WRAPPER = posing_as(functools.cmp_to_key(operator.sub), KeyWrapper)


def cmp_to_key(mycmp: Any) -> KeyWrapper:
    return _KEY_WRAPPER(mycmp)


def cached_property_get(self: Any, instance: Any, owner: Any = None) -> Any:
    """That of Python 3.11, without the lock that later versions dropped."""
    if instance is None:
        return self
    cache = getattr(instance, "__dict__", None)
    if self.attrname is None or type(cache) is not dict:
        return call_unknown(functools.cached_property.__get__, self, instance, owner)
    if self.attrname not in cache:
        cache[self.attrname] = self.func(instance)
    return cache[self.attrname]


def lookup_special(obj: Any, name: str, default: Any) -> Any:
    """That of `contextlib`, which goes through `inspect`."""
    method = look_up(type(obj), name)
    return default if method is MISSING else bind(method, obj)


class _Returns:
    """Lets a builtin judge what a special method has returned already."""

    def __init__(self, result: Any) -> None:
        self.result = result

    def answer(self, *_: Any) -> Any:
        return self.result

    __len__ = __index__ = __int__ = __float__ = __hash__ = __str__ = __repr__ = __format__ = answer


def _judge(function: Callable[[Any], Any], result: Any) -> Any:
    return function(_Returns(result))


def converting(function: Callable[..., Any], name: str, wanted: Any) -> Callable[..., Any]:
    """A body for a builtin that calls one special method, and wants a certain type from it."""

    def body(value: Any, /, *args: Any) -> Any:
        method = look_up(int if function is operator.index and is_subtype(type(value), int) else type(value), name)
        if method is MISSING and (function is len or function is operator.index):
            return call_failing(function, value, *args)
        if method is MISSING or method is None or (args and function is not format):
            return call_unknown(function, value, *args)
        result = bind(method, value)(*args or ("",)) if function is format else bind(method, value)()
        if type(result) is not wanted or (function is len and not 0 <= result <= sys.maxsize):
            return call_unknown(_judge, function, result)
        return result

    return body


def hash_(value: Any, /) -> int:
    method = look_up(type(value), "__hash__")
    if type(method) is not FunctionType:
        return call_unknown(hash, value)
    result = method(value)
    is_kept = type(result) is int and result != -1 and abs(result) <= sys.maxsize
    return result if is_kept else call_unknown(_judge, hash, result)


def round_(number: Any, ndigits: Any = None) -> Any:
    method = look_up(type(number), "__round__")
    if method is MISSING:
        return call_failing(round, number)
    return bind(method, number)() if ndigits is None else bind(method, number)(ndigits)


def rounding(function: Callable[[Any], Any], name: str) -> Callable[[Any], Any]:
    """A body for `math.floor`, `ceil` or `trunc`."""

    def body(number: Any, /) -> Any:
        method = look_up(type(number), name)
        return method(number) if type(method) is FunctionType else call_unknown(function, number)

    return body


def range_(*args: Any) -> range:
    if all([type(value) is int for value in args]) or not all([has_method(value, "__index__") for value in args]):
        return call_failing(range, *args)
    return range(*[operator.index(value) for value in args])


def object_str(self: Any, /) -> str:
    return bind(look_up(type(self), "__repr__"), self)()


def object_format(self: Any, spec: Any, /) -> str:
    return str(self) if type(spec) is str and not spec else call_failing(object.__format__, self, spec)


def _args_of(error: BaseException) -> tuple[Any, ...]:
    return _ARGS.__get__(error)


def exception_str(self: BaseException, /) -> str:
    args = _args_of(self)
    return str(args[0] if len(args) == 1 else args) if args else ""


def import_error_str(self: ImportError, /) -> str:
    message = _MESSAGE.__get__(self)
    return message if type(message) is str else exception_str(self)


def key_error_str(self: KeyError, /) -> str:
    return repr(_args_of(self)[0]) if len(_args_of(self)) == 1 else exception_str(self)


def exception_repr(self: BaseException, /) -> str:
    name = type_name(type(self)).rpartition(".")[2]
    return f"{name}({_args_of(self)[0]!r})" if len(_args_of(self)) == 1 else f"{name}{_args_of(self)!r}"


def exc_info() -> tuple[Any, Any, Any]:
    error = sys.exception()
    return (None, None, None) if error is None else (type(error), error, error.__traceback__)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)
