"""Bodies for the constructors and methods of containers, where they iterate over or compare arbitrary objects."""

from __future__ import annotations

import contextlib
import functools
import heapq
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import FunctionType
from typing import Any

from reprise._capture.cursors import ITEMS, KEYS, SequenceCursor, simple_keys_of, view_source
from reprise._capture.operators import same_or_equal
from reprise._capture.support import (
    DONE,
    MISSING,
    alias,
    bind,
    call_failing,
    call_unknown,
    has_method,
    is_iterable,
    is_number,
    is_subtype,
    look_up,
)

_MOST_COMPARED_ONE_BY_ONE = 64
_MOST_SORTED_BY_BRANCHES = 3  # Which a linked loop can hold. Each order is a path.
_DEFAULT_FACTORY = vars(defaultdict)["default_factory"]

raise_key_error = alias({}.pop)


def new_list(iterable: Any, /) -> list[Any]:
    if type(iterable).__base__ is SequenceCursor and iterable._base is list and type(iterable._sequence) is list:
        return iterable._rest()
    items, iterator = [], iter(iterable)
    if type(look_up(type(iterable), "__len__")) is FunctionType:
        with contextlib.suppress(TypeError):
            len(iterable)  # CPython asks, to reserve room.
    while (item := next(iterator, DONE)) is not DONE:
        items.append(item)
    return items


def from_items(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    """A body that turns one argument into a list and tries again."""

    def body(*args: Any, **kwargs: Any) -> Any:
        if len(args) <= position or type(args[position]) is list or is_subtype(type(args[position]), set):
            return call_unknown(function, *args, **kwargs)
        if not is_iterable(args[position]):
            return call_failing(function, *args, **kwargs)
        return function(*args[:position], list(args[position]), *args[position + 1 :], **kwargs)

    return body


def one_by_one(add: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """A body for `extend` and its like."""

    def body(self: Any, iterable: Any, /) -> None:
        for item in list(self) if iterable is self else iterable:
            add(self, item)

    return body


def extending(base: Any) -> Callable[[Any, Any], Any]:
    """A body for `+=`."""

    def body(self: Any, iterable: Any, /) -> Any:
        base.extend(self, iterable)
        return self

    return body


def set_update(self: Any, /, *iterables: Any) -> None:
    for iterable in iterables:
        for item in set.__iter__(iterable) if is_subtype(type(iterable), set) else iterable:
            set.add(self, item)


def with_index(method: Callable[..., Any]) -> Callable[..., Any]:
    """A body for a method whose first argument is an index, when that is a tensor or has `__index__`."""

    def to_index(value: Any) -> Any:
        return operator.index(value) if has_method(value, "__index__") else value

    def body(self: Any, index: Any, /, *args: Any) -> Any:
        if type(index) is slice:
            parts = (index.start, index.stop, index.step)
            if not all([part is None or type(part) is int for part in parts]):
                index = slice(to_index(index.start), to_index(index.stop), to_index(index.step))
            if args and type(args[0]) is not list and is_iterable(args[0]):
                args = (list(args[0]),)
            elif index.start is parts[0] and index.stop is parts[1] and index.step is parts[2]:
                return call_unknown(method, self, index, *args)
        elif type(index) is int:
            return call_unknown(method, self, index, *args)
        elif has_method(index, "__index__"):
            index = operator.index(index)
        else:
            return call_failing(method, self, index, *args)
        return method(self, index, *args)

    return body


def unless_foreign(method: Callable[..., Any], *bases: type) -> Callable[[Any, Any], Any]:
    """A body for an operator method that declines whatever is not an instance of one of `bases`."""
    return lambda self, other, /: (
        call_unknown(method, self, other) if issubclass(type(other), bases) else NotImplemented
    )


def concatenation(base: Any) -> Callable[[Any, Any], Any]:
    return lambda a, b, /: (call_unknown if is_subtype(type(b), base) else call_failing)(base.__add__, a, b)


def _find(base: Any, sequence: Any, wanted: Any, index: int) -> int:
    while index < base.__len__(sequence):
        if same_or_equal(base.__getitem__(sequence, index), wanted):
            return index
        index += 1
    return -1


def find_item(base: Any, sequence: Any, wanted: Any) -> int:
    return _find(base, sequence, wanted, 0)


def searches(base: Any) -> dict[str, Callable[..., Any]]:
    """Bodies for the methods that look for an item in a sequence."""

    def contains(self: Any, wanted: Any, /) -> bool:
        return find_item(base, self, wanted) >= 0

    def index(self: Any, wanted: Any, /, *limits: Any) -> int:
        if limits:
            return call_unknown(base.index, self, wanted, *limits)
        found = find_item(base, self, wanted)
        return found if found >= 0 else call_failing(base.index, base(), wanted)

    def count(self: Any, wanted: Any, /) -> int:
        total, found = 0, _find(base, self, wanted, 0)
        while found >= 0:
            total, found = total + 1, _find(base, self, wanted, found + 1)
        return total

    def remove(self: Any, wanted: Any, /) -> None:
        found = find_item(base, self, wanted)
        if found < 0:
            call_failing(base.remove, base(), wanted)
        base.__delitem__(self, found)

    return {"__contains__": contains, "index": index, "count": count, "remove": remove}


def sequence_comparison(base: Any, name: str) -> Callable[[Any, Any], Any]:
    compare = getattr(operator, name)
    is_equality = name in ("eq", "ne")

    def body(a: Any, b: Any, /) -> Any:
        if not is_subtype(type(b), base):
            return NotImplemented
        if is_equality and base is not tuple and base.__len__(a) != base.__len__(b):
            return name == "ne"
        index = 0
        while index < base.__len__(a) and index < base.__len__(b):
            left, right = base.__getitem__(a, index), base.__getitem__(b, index)
            if not same_or_equal(left, right):
                return name == "ne" if is_equality else compare(left, right)
            index += 1
        return compare(base.__len__(a), base.__len__(b))

    return body


def dict_equal(a: Any, b: Any, /) -> Any:
    if not is_subtype(type(b), dict):
        return NotImplemented
    if dict.__len__(a) != dict.__len__(b):
        return False
    keys = simple_keys_of(a, dict)
    if keys is None:
        return call_unknown(dict.__eq__, a, b)
    for key in keys:
        other = dict.get(b, key, MISSING)
        if other is MISSING or not same_or_equal(dict.get(a, key), other):
            return False
    return True


def dict_not_equal(a: Any, b: Any, /) -> Any:
    equal = dict_equal(a, b)
    return equal if equal is NotImplemented else not equal


def dict_missing(self: Any, key: Any, /) -> Any:
    method = MISSING if type(self) is dict else look_up(type(self), "__missing__")
    return raise_key_error(key) if method is MISSING else bind(method, self)(key)


def default_missing(self: Any, key: Any, /) -> Any:
    factory = _DEFAULT_FACTORY.__get__(self)
    if factory is None:
        raise_key_error(key)
    self[key] = value = factory()
    return value


def dict_pop(self: Any, key: Any, default: Any = MISSING, /) -> Any:
    value = dict.get(self, key, MISSING)
    if value is MISSING:
        return raise_key_error(key) if default is MISSING else default
    dict.__delitem__(self, key)
    return value


def dict_setdefault(self: Any, key: Any, default: Any = None, /) -> Any:
    value = dict.get(self, key, MISSING)
    if value is not MISSING:
        return value
    dict.__setitem__(self, key, default)
    return default


def _fill(store: Callable[[Any, Any, Any], None], target: Any, source: Any) -> None:
    if hasattr(source, "keys"):
        for key in list(source.keys()):
            store(target, key, source[key])
        return
    if store is not dict.__setitem__ and hasattr(source, "items"):
        source = source.items()
    for position, item in enumerate(source):
        pair = list(item) if is_iterable(item) else item
        if type(pair) is not list or len(pair) != 2:
            call_failing(dict if store is dict.__setitem__ else OrderedDict, [(0, 0)] * position + [pair])
        store(target, pair[0], pair[1])


def updating(store: Callable[[Any, Any, Any], None]) -> Callable[..., None]:
    def body(self: Any, source: Any = MISSING, /, **named: Any) -> None:
        if source is not MISSING:
            _fill(store, self, source)
        if named:
            _fill(store, self, named)

    return body


def new_dict(source: Any = (), /, **named: Any) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    result.update(source, **named)
    return result


def dict_from_keys(iterable: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in iterable}


def ordered_dict_from_keys(iterable: Any, value: Any = None) -> OrderedDict[Any, Any]:
    return OrderedDict(dict_from_keys(iterable, value))


def default_dict_init(self: Any, factory: Any = None, /, *args: Any, **named: Any) -> None:
    if factory is not None and not callable(factory):
        call_failing(defaultdict, factory)
    _DEFAULT_FACTORY.__set__(self, factory)
    dict.update(self, *args, **named)


def count_elements(mapping: Any, iterable: Any, /) -> None:
    get = mapping.get
    for element in iterable:
        mapping[element] = get(element, 0) + 1


def view_length(view: Any, /) -> int:
    return dict.__len__(view_source(view))


def view_contains(part: int) -> Callable[[Any, Any], bool]:
    def body(view: Any, wanted: Any, /) -> bool:
        if part == KEYS:
            return dict.__contains__(view_source(view), wanted)
        assert part == ITEMS
        if not is_subtype(type(wanted), tuple) or tuple.__len__(wanted) != 2:
            return False
        value = dict.get(view_source(view), wanted[0], MISSING)
        return value is not MISSING and same_or_equal(value, wanted[1])

    return body


def deque_init(self: Any, iterable: Any = (), maxlen: Any = None) -> None:
    if type(iterable) is list or type(iterable) is tuple:
        call_unknown(deque.__init__, self, iterable, maxlen)
    else:
        deque.__init__(self, list(iterable), maxlen)


def heap_push_pop(heap: Any, item: Any, /) -> Any:
    if type(heap) is not list:
        return call_unknown(heapq.heappushpop, heap, item)
    return heapq.heapreplace(heap, item) if heap and heap[0] < item else item


class _Undecided(Exception):
    pass


def sort_as_far_as_known(count: int, outcomes: tuple[bool, ...]) -> tuple[bool, tuple[int, ...]]:
    """Sort `range(count)` with these outcomes for its comparisons. Return the order, or the next pair to compare.

    Asking CPython's own sort gives its very comparisons on every version. It has a rule, and is not inlined.
    """
    remaining = list(reversed(outcomes))
    pair: list[int] = []

    def compare(a: int, b: int) -> int:
        if not remaining:
            pair.extend((a, b))
            raise _Undecided
        return -1 if remaining.pop() else 0

    with contextlib.suppress(_Undecided):
        return True, tuple(sorted(range(count), key=functools.cmp_to_key(compare)))
    return False, tuple(pair)


def order_of(keys: list[Any]) -> tuple[int, ...]:
    """It has a rule, and is not inlined."""
    return tuple(sorted(range(len(keys)), key=keys.__getitem__))


def order_by_comparing(keys: list[Any]) -> tuple[int, ...]:
    if len(keys) > _MOST_COMPARED_ONE_BY_ONE:
        return call_unknown(order_of, keys)
    outcomes: tuple[bool, ...] = ()
    while True:
        finished, indices = sort_as_far_as_known(len(keys), outcomes)
        if finished:
            return indices
        outcomes += (bool(keys[indices[0]] < keys[indices[1]]),)


def _order_by_branches(keys: list[Any], outcomes: tuple[bool, ...] = ()) -> tuple[int, ...]:
    """The same with no loop, which might close."""
    finished, indices = sort_as_far_as_known(len(keys), outcomes)
    if finished:
        return indices
    if keys[indices[0]] < keys[indices[1]]:
        return _order_by_branches(keys, (*outcomes, True))
    return _order_by_branches(keys, (*outcomes, False))


def _sorted(items: list[Any], key: Any, reverse: Any) -> list[Any]:
    if not is_number(reverse) or type(reverse) is float:
        return call_unknown(sorted, items, key=key, reverse=reverse)
    keys = items if key is None else [key(item) for item in items]
    order = _order_by_branches if len(keys) <= _MOST_SORTED_BY_BRANCHES else order_of
    if not reverse:
        return [items[index] for index in order(keys)]
    return [items[-1 - index] for index in order(keys[::-1])][::-1]


def sorted_(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    return _sorted(list(iterable), key, reverse)


def list_sort(self: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    list.__setitem__(self, slice(None), _sorted(list.copy(self), key, reverse))


THROUGH_PROXY: dict[str, Callable[..., Any]] = {
    "__contains__": lambda proxy, key, /: key in view_source(proxy),
    "__getitem__": lambda proxy, key, /: view_source(proxy)[key],
    "__iter__": lambda proxy, /: iter(view_source(proxy)),
    "__len__": lambda proxy, /: len(view_source(proxy)),
    "get": lambda proxy, key, default=None, /: view_source(proxy).get(key, default),
    "items": lambda proxy, /: view_source(proxy).items(),
    "keys": lambda proxy, /: view_source(proxy).keys(),
    "values": lambda proxy, /: view_source(proxy).values(),
}
