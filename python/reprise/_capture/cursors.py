"""Iterators over built-in containers, and the lazy builtins, with state that can be guarded and rebuilt.

Each kind of cursor has a subclass for each of CPython's types that it stands in for. Only those are instantiated.
"""

from __future__ import annotations

import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from reprise._capture.support import (
    DONE,
    MISSING,
    StandIn,
    bind,
    call_failing,
    call_unknown,
    has_method,
    is_iterable,
    is_sequence,
    look_up,
    posing_as,
    seal,
    type_name,
)
from reprise._core import capture as _native

deque_state = _native.deque_state
view_source = _native.view_source
KEYS, VALUES, ITEMS = range(3)
_WIDE_TEXT = "\N{EURO SIGN}"  # Text beyond ASCII has its own type of iterator.


@seal
class Cursor(StandIn):
    """Its slots are private, since duck typing would take one called `keys` for a mapping's method."""

    __slots__ = ("__weakref__",)

    def __iter__(self) -> Any:
        return self


@seal
class SequenceCursor(Cursor):
    """Walks by `step` from `index`, with the methods of the built-in class `base`."""

    __slots__ = ("_base", "_index", "_sequence", "_step")

    def __init__(self, base: Any, sequence: Any, index: int, step: int) -> None:
        self._base = base
        self._sequence = sequence
        self._index = index
        self._step = step

    def __next__(self) -> Any:
        sequence, index = self._sequence, self._index
        if sequence is None or index < 0 or index >= self._base.__len__(sequence):
            self._sequence = None
            raise StopIteration
        self._index = index + self._step
        return self._base.__getitem__(sequence, index)

    def __length_hint__(self) -> int:
        return 0 if self._sequence is None else _left(self._base.__len__(self._sequence), self._index, self._step)

    def _rest(self) -> list[Any]:
        """All that is left of a list, as one slice, which serves any length."""
        sequence, index, self._sequence = self._sequence, self._index, None
        return sequence[index :: self._step] if 0 <= index < len(sequence) else []

    def _genuine(self) -> Any:
        base, sequence = self._base, self._sequence
        walk = base.__iter__ if self._step > 0 else base.__reversed__
        if sequence is not None:
            return _at(walk(sequence), self._index)
        if base is str and self.__class__ is not type(iter("")):
            return _spent(iter(_WIDE_TEXT))
        return _spent(walk(base()) if base in (list, tuple, str, bytes) else iter(_Nothing()))


class _Nothing:
    def __getitem__(self, index: int) -> Any:
        raise IndexError

    def __len__(self) -> int:
        return 0


def _spent(iterator: Any) -> Any:
    deque(iterator, 0)
    return iterator


def _at(iterator: Any, index: int) -> Any:
    iterator.__setstate__(index)
    return iterator


def skipped(iterator: Any, count: int) -> Any:
    next(islice(iterator, count, count), None)
    return iterator


def _left(length: int, index: int, step: int) -> int:
    if not 0 <= index < length:
        return 0
    return length - index if step > 0 else index + 1


@seal
class RangeCursor(Cursor):
    __slots__ = ("_by_one", "_rises", "_step", "_stop", "_value")

    def __init__(self, numbers: range) -> None:
        self._value = numbers.start
        self._stop = numbers.stop
        self._step = numbers.step
        self._rises = numbers.step > 0
        self._by_one = abs(numbers.step) == 1  # A linked loop then knows its step.

    def __next__(self) -> int:
        value = self._value
        if value >= self._stop if self._rises else value <= self._stop:
            raise StopIteration
        self._value = value + ((1 if self._rises else -1) if self._by_one else self._step)
        return value

    def __length_hint__(self) -> int:
        return max(0, -((self._value - self._stop) // self._step))

    def _genuine(self) -> Any:
        return iter(range(self._value, self._stop, self._step))


@seal
class SnapshotCursor(Cursor):
    """Walks the keys that a dict or the items that a set had at first. It raises if they change.

    At the same size CPython may raise too, or else skip and repeat items as the layout of its table has it.
    """

    __slots__ = ("_base", "_container", "_index", "_keys", "_part", "_reverse")

    def __init__(self, base: Any, container: Any, keys: tuple[Any, ...], part: int, reverse: bool) -> None:
        self._base = base
        self._container = container
        self._keys = keys[::-1] if reverse else keys
        self._reverse = reverse
        self._part = part
        self._index = 0

    def __next__(self) -> Any:
        container, index, keys = self._container, self._index, self._keys
        if container is None:
            raise StopIteration
        is_last = index >= len(keys)
        if self._base.__len__(container) != len(keys) and not (is_last and self._base is OrderedDict):
            raise RuntimeError(_changed_size(self._base))
        if is_last:
            self._container = None
            if (self._base is dict or self._base is set) and not surely_has_keys(container, keys):
                _require_same_keys(container, self._base, keys[::-1] if self._reverse else keys)
            raise StopIteration
        self._index = index + 1
        key = keys[index]
        if self._part == KEYS:
            if not self._base.__contains__(container, key):
                raise RuntimeError(_changed_keys(self._base))
            return key
        value = dict.get(container, key, MISSING)
        if value is MISSING:
            raise RuntimeError(_changed_keys(self._base))
        return value if self._part == VALUES else (key, value)

    def __length_hint__(self) -> int:
        is_valid = self._container is not None and self._base.__len__(self._container) == len(self._keys)
        return len(self._keys) - self._index if is_valid else 0

    def _genuine(self) -> Any:
        base, container = self._base, self._container
        if container is None or (base is OrderedDict and self._index >= len(self._keys)):
            return _spent(_native_iterator(base, base(), self._part, self._reverse))
        if base.__len__(container) == len(self._keys):
            return skipped(_native_iterator(base, container, self._part, self._reverse), self._index)
        changed = base({None: None})
        iterator = _native_iterator(base, changed, self._part, self._reverse)
        changed.clear()
        return iterator


def _native_iterator(base: Any, container: Any, part: int, reverse: bool) -> Any:
    if base is set or base is frozenset:
        return base.__iter__(container)
    view = (base.keys, base.values, base.items)[part](container)
    return reversed(view) if reverse else iter(view)


def _require_same_keys(container: Any, base: type, keys: tuple[Any, ...]) -> None:
    now = simple_keys_of(container, base)
    if now is None or (now != keys and (base is dict or set(now) != set(keys))):
        raise RuntimeError(_changed_keys(base))


def _changed_keys(base: type) -> str:
    if base is OrderedDict:
        return "OrderedDict mutated during iteration"
    return "dictionary keys changed during iteration" if base is dict else "Set items changed during iteration"


def _changed_size(base: type) -> str:
    if base is OrderedDict:
        return "OrderedDict mutated during iteration"
    return "dictionary changed size during iteration" if base is dict else "Set changed size during iteration"


@seal
class DequeCursor(Cursor):
    __slots__ = ("_index", "_items", "_state", "_step")

    def __init__(self, items: Any, step: int) -> None:
        self._items = items
        self._state = deque_state(items)
        self._index = 0 if step > 0 else deque.__len__(items) - 1
        self._step = step

    def __next__(self) -> Any:
        items, index = self._items, self._index
        if items is not None and (index >= 0 or self._step > 0) and deque_state(items) != self._state:
            raise RuntimeError("deque mutated during iteration")
        if items is None or not 0 <= index < deque.__len__(items):
            self._items = None
            raise StopIteration
        self._index = index + self._step
        return deque.__getitem__(items, index)

    def __length_hint__(self) -> int:
        return 0 if self._items is None else _left(deque.__len__(self._items), self._index, self._step)

    def _genuine(self) -> Any:
        items, walk = self._items, deque.__iter__ if self._step > 0 else deque.__reversed__
        if items is None or self._index < 0:
            return walk(deque())
        if deque_state(items) == self._state:
            return skipped(walk(items), self._index if self._step > 0 else deque.__len__(items) - 1 - self._index)
        changed = deque([None])
        iterator = walk(changed)
        changed.append(None)
        return iterator


@seal
class IndexCursor(Cursor):
    """Subscripts any object until that fails or, going backwards, the index is negative."""

    __slots__ = ("_index", "_sequence", "_step")

    def __init__(self, sequence: Any, index: int, step: int) -> None:
        self._sequence = sequence
        self._index = index
        self._step = step

    def __next__(self) -> Any:
        if self._index >= 0:
            try:
                item = self._sequence[self._index]
                self._index += self._step
                return item
            except (IndexError, StopIteration):
                self._index = -1
        raise StopIteration

    def __length_hint__(self) -> Any:
        if self._index < 0:
            return 0
        if not has_method(self._sequence, "__len__"):
            return NotImplemented
        return _left(len(self._sequence), self._index, self._step)

    def _genuine(self) -> Any:
        walk: Any = iter if self._step > 0 else reversed
        return _spent(walk(_Nothing())) if self._index < 0 else _at(walk(self._sequence), self._index)


@seal
class CallCursor(Cursor):
    __slots__ = ("_function", "_sentinel")

    def __init__(self, function: Any, sentinel: Any) -> None:
        self._function = function
        self._sentinel = sentinel

    def __next__(self) -> Any:
        if self._function is not None:
            item = next(map(operator.call, (self._function,)), self._sentinel)
            if self._sentinel is not item and not self._sentinel == item:  # noqa: SIM201
                return item
            self._function = None
        raise StopIteration

    def _genuine(self) -> Any:
        return _spent(iter(int, 0)) if self._function is None else iter(self._function, self._sentinel)


@seal
class Enumerate(Cursor):
    __slots__ = ("_count", "_items")

    def __init__(self, iterable: Any, start: int) -> None:
        self._count = operator.index(start)
        self._items = iter(iterable)

    def __next__(self) -> tuple[int, Any]:
        item = next(self._items)
        count = self._count
        self._count = count + 1
        return count, item

    def _genuine(self) -> Any:
        return enumerate(self._items, self._count)


@seal
class Zip(Cursor):
    __slots__ = ("_iterators", "_strict")

    def __init__(self, iterables: tuple[Any, ...], strict: bool) -> None:
        self._strict = strict
        self._iterators = tuple([iter(iterable) for iterable in iterables])

    def __next__(self) -> tuple[Any, ...]:
        iterators = self._iterators
        row: list[Any] = []
        while len(row) < len(iterators):
            item = next(iterators[len(row)], DONE)
            if item is DONE:
                break
            row.append(item)
        else:
            if row:
                return tuple(row)
        if self._strict:
            _require_same_length(iterators, len(row))
        raise StopIteration

    def _genuine(self) -> Any:
        return zip(*self._iterators, strict=self._strict)


def _require_same_length(iterators: tuple[Iterator[Any], ...], exhausted: int) -> None:
    position, verdict = exhausted, "shorter"
    if exhausted == 0:
        position, verdict = 1, "longer"
        while position < len(iterators) and next(iterators[position], DONE) is DONE:
            position += 1
    if position < len(iterators):
        others = "argument 1" if position == 1 else f"arguments 1-{position}"
        raise ValueError(f"zip() argument {position + 1} is {verdict} than {others}")


@seal
class Map(Cursor):
    __slots__ = ("_function", "_rows")

    def __init__(self, function: Callable[..., Any], iterables: tuple[Any, ...]) -> None:
        self._function = function
        self._rows = _ZIP(iterables, False)

    def __next__(self) -> Any:
        return self._function(*next(self._rows))

    def _genuine(self) -> Any:
        return map(self._function, *self._rows.__reduce__()[1])


@seal
class Filter(Cursor):
    __slots__ = ("_items", "_predicate")

    def __init__(self, predicate: Callable[[Any], Any] | None, iterable: Any) -> None:
        self._predicate = predicate
        self._items = iter(iterable)

    def __next__(self) -> Any:
        while True:
            item = next(self._items)
            if item if self._predicate is None else self._predicate(item):
                return item

    def _genuine(self) -> Any:
        return filter(self._predicate, self._items)


@seal
class Counted(Cursor):
    """Stands for an iterator that is made from one argument. A generator gives its items."""

    __slots__ = ("_argument", "_count", "_items")

    def __init__(self, argument: Any, items: Iterator[Any]) -> None:
        self._argument = argument
        self._items = items
        self._count = 0

    def __next__(self) -> Any:
        item = next(self._items)
        self._count += 1
        return item

    def _genuine(self) -> Any:
        model: Any = self.__class__
        return skipped(model(self._argument), self._count)


_ROWS = posing_as(iter(_Nothing()), SequenceCursor)
_RANGE = posing_as(iter(range(0)), RangeCursor)
_INDEXED = posing_as(iter(_Nothing()), IndexCursor)
_REVERSED = posing_as(reversed(_Nothing()), IndexCursor)
_CALLS = posing_as(iter(int, 0), CallCursor)
_ENUMERATE = posing_as(enumerate(()), Enumerate)
_ZIP = posing_as(zip(strict=False), Zip)
_MAP = posing_as(map(int, ()), Map)
_FILTER = posing_as(filter(None, ()), Filter)


def forwards(base: Any) -> Callable[[Any], Cursor]:
    cls = posing_as(iter(base()), SequenceCursor)
    if base is not str:
        return lambda sequence, /: cls(base, sequence, 0, 1)
    wide = posing_as(iter(_WIDE_TEXT), SequenceCursor)
    return lambda text, /: (cls if str.isascii(text) else wide)(base, text, 0, 1)


def backwards(base: Any) -> Callable[[Any], Cursor]:
    cls = posing_as(reversed(base()), SequenceCursor)
    return lambda sequence, /: cls(base, sequence, base.__len__(sequence) - 1, -1)


def snapshot(base: Any, part: int = KEYS, reverse: bool = False, of_view: bool = False) -> Callable[[Any], Cursor]:
    name = "__reversed__" if reverse else "__iter__"
    cls = posing_as(_native_iterator(base, base(), part, reverse), SnapshotCursor)

    def body(source: Any, /) -> Cursor:
        container = view_source(source) if of_view else source
        keys = simple_keys_of(container, base)
        if keys is None:
            return call_unknown(getattr(type(source) if of_view else base, name), source)
        return cls(base, container, keys, part, reverse)

    return body


def simple_keys_of(container: Any, base: Any) -> tuple[Any, ...] | None:
    """What the built-in class would iterate over. Its rule gives None if looking a key up would run the user's code."""
    return tuple(base.__iter__(container))


def surely_has_keys(container: Any, keys: tuple[Any, ...]) -> bool:
    """A shortcut that only its rule can take: a test that needs no guard on each key."""
    return False


def no_keys(container: Any, base: Any) -> None:
    return None


def along_deque(step: int) -> Callable[[Any], Cursor]:
    cls = posing_as(iter(deque()) if step > 0 else reversed(deque()), DequeCursor)
    return lambda items, /: cls(items, step)


def range_forwards(numbers: range, /) -> Cursor:
    return _RANGE(numbers)


def range_backwards(numbers: range, /) -> Cursor:
    start, step = numbers.start, numbers.step
    count = max(0, -((start - numbers.stop) // step))
    return _RANGE(range(start + (count - 1) * step, start - step, -step))


def iter_(value: Any, sentinel: Any = MISSING, /) -> Any:
    if sentinel is not MISSING:
        return _CALLS(value, sentinel) if callable(value) else call_failing(iter, value, sentinel)
    method = look_up(type(value), "__iter__")
    if method is None or not is_iterable(value):
        return call_failing(iter, value)
    if method is MISSING:
        return _INDEXED(value, 0, 1)
    iterator = bind(method, value)()
    if look_up(type(iterator), "__next__") is MISSING:
        raise TypeError(f"iter() returned non-iterator of type '{type_name(type(iterator))}'")
    return iterator


def next_(iterator: Any, default: Any = MISSING, /) -> Any:
    method = look_up(type(iterator), "__next__")
    if method is MISSING:
        return call_failing(next, iterator)
    if default is MISSING:
        return bind(method, iterator)()
    try:
        return bind(method, iterator)()
    except StopIteration:
        return default


def reversed_(sequence: Any, /) -> Any:
    method = look_up(type(sequence), "__reversed__")
    if method is not MISSING and method is not None:
        return bind(method, sequence)()
    if method is None or not has_method(sequence, "__getitem__") or not is_sequence(type(sequence)):
        return call_failing(reversed, sequence)
    return _REVERSED(sequence, len(sequence) - 1, -1)


def enumerate_(iterable: Any, start: int = 0) -> Cursor:
    return _ENUMERATE(iterable, start)


def zip_(*iterables: Any, strict: bool = False) -> Cursor:
    return _ZIP(iterables, bool(strict))


def map_(function: Callable[..., Any], first: Any, /, *others: Any) -> Cursor:
    return _MAP(function, (first, *others))


def filter_(predicate: Callable[[Any], Any] | None, iterable: Any, /) -> Cursor:
    return _FILTER(predicate, iterable)


def tensor_rows(tensor: Any, /) -> Cursor:
    return _ROWS(type(tensor), tensor, 0, 1) if tensor.ndim else call_failing(iter, tensor)
