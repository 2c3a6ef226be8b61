"""Iterators over built-in containers, and the lazy builtins, with state that can be guarded and rebuilt."""

from __future__ import annotations

import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import Any

from reprise._capture.support import (
    DONE,
    MISSING,
    bind,
    call_failing,
    has_method,
    is_iterable,
    is_subtype,
    look_up,
    seal,
    type_name,
)
from reprise._core import capture as _native

deque_state = _native.deque_state
view_source = _native.view_source
KEYS, VALUES, ITEMS = range(3)


@seal
class Cursor:
    __slots__ = ("__weakref__",)

    def __iter__(self) -> Any:
        return self


@seal
class SequenceCursor(Cursor):
    """Walks by `step` from `index`, with the methods of the built-in class `base`."""

    __slots__ = ("base", "index", "sequence", "step")

    def __init__(self, base: Any, sequence: Any, index: int, step: int) -> None:
        self.base = base
        self.sequence = sequence
        self.index = index
        self.step = step

    def __next__(self) -> Any:
        sequence, index = self.sequence, self.index
        if sequence is None or index < 0 or index >= self.base.__len__(sequence):
            self.sequence = None
            raise StopIteration
        self.index = index + self.step
        return self.base.__getitem__(sequence, index)


@seal
class RangeCursor(Cursor):
    __slots__ = ("step", "stop", "value")

    def __init__(self, numbers: range) -> None:
        self.value = numbers.start
        self.stop = numbers.stop
        self.step = numbers.step

    def __next__(self) -> int:
        value = self.value
        if value >= self.stop if self.step > 0 else value <= self.stop:
            raise StopIteration
        self.value = value + self.step
        return value


@seal
class SnapshotCursor(Cursor):
    """Walks the keys that a dict or the items that a set had at first. Its size must not change."""

    __slots__ = ("base", "container", "index", "keys", "part")

    def __init__(self, base: Any, container: Any, keys: tuple[Any, ...], part: int) -> None:
        self.base = base
        self.container = container
        self.keys = keys
        self.part = part
        self.index = 0

    def __next__(self) -> Any:
        container, index, keys = self.container, self.index, self.keys
        if container is None:
            raise StopIteration
        is_last = index >= len(keys)
        if self.base.__len__(container) != len(keys) and not (is_last and self.base is OrderedDict):
            raise RuntimeError(_changed_size(self.base))
        if is_last:
            self.container = None
            raise StopIteration
        self.index = index + 1
        key = keys[index]
        if self.part == KEYS:
            return key
        value = dict.get(container, key, MISSING)
        if value is MISSING:
            raise RuntimeError("dictionary keys changed during iteration")
        return value if self.part == VALUES else (key, value)


def _changed_size(base: type) -> str:
    if base is OrderedDict:
        return "OrderedDict mutated during iteration"
    return "dictionary changed size during iteration" if base is dict else "Set changed size during iteration"


@seal
class DequeCursor(Cursor):
    __slots__ = ("index", "items", "state", "step")

    def __init__(self, items: Any, step: int) -> None:
        self.items = items
        self.state = deque_state(items)
        self.index = 0 if step > 0 else deque.__len__(items) - 1
        self.step = step

    def __next__(self) -> Any:
        items, index = self.items, self.index
        if items is not None and (index >= 0 or self.step > 0) and deque_state(items) != self.state:
            raise RuntimeError("deque mutated during iteration")
        if items is None or not 0 <= index < deque.__len__(items):
            self.items = None
            raise StopIteration
        self.index = index + self.step
        return deque.__getitem__(items, index)


@seal
class IndexCursor(Cursor):
    """Subscripts any object until that fails or, going backwards, the index is negative."""

    __slots__ = ("index", "sequence", "step")

    def __init__(self, sequence: Any, index: int, step: int) -> None:
        self.sequence = sequence
        self.index = index
        self.step = step

    def __next__(self) -> Any:
        if self.index >= 0:
            try:
                item = self.sequence[self.index]
                self.index += self.step
                return item
            except (IndexError, StopIteration):
                self.index = -1
        raise StopIteration


@seal
class CallCursor(Cursor):
    __slots__ = ("function", "sentinel")

    def __init__(self, function: Any, sentinel: Any) -> None:
        self.function = function
        self.sentinel = sentinel

    def __next__(self) -> Any:
        if self.function is not None:
            item = next(map(operator.call, (self.function,)), self.sentinel)
            if self.sentinel is not item and not self.sentinel == item:  # noqa: SIM201
                return item
            self.function = None
        raise StopIteration


@seal
class Enumerate(Cursor):
    __slots__ = ("count", "items")

    def __init__(self, iterable: Any, start: int) -> None:
        self.count = operator.index(start)
        self.items = iter(iterable)

    def __next__(self) -> tuple[int, Any]:
        item = next(self.items)
        count = self.count
        self.count = count + 1
        return count, item


@seal
class Zip(Cursor):
    __slots__ = ("iterators", "strict")

    def __init__(self, iterables: tuple[Any, ...], strict: bool) -> None:
        self.strict = strict
        self.iterators = tuple([iter(iterable) for iterable in iterables])

    def __next__(self) -> tuple[Any, ...]:
        iterators = self.iterators
        row: list[Any] = []
        while len(row) < len(iterators):
            item = next(iterators[len(row)], DONE)
            if item is DONE:
                break
            row.append(item)
        else:
            if row:
                return tuple(row)
        if self.strict:
            _require_same_length(iterators, len(row))
        raise StopIteration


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
    __slots__ = ("function", "rows")

    def __init__(self, function: Callable[..., Any], iterables: tuple[Any, ...]) -> None:
        self.function = function
        self.rows = Zip(iterables, False)

    def __next__(self) -> Any:
        return self.function(*next(self.rows))


@seal
class Filter(Cursor):
    __slots__ = ("items", "predicate")

    def __init__(self, predicate: Callable[[Any], Any] | None, iterable: Any) -> None:
        self.predicate = predicate
        self.items = iter(iterable)

    def __next__(self) -> Any:
        while True:
            item = next(self.items)
            if item if self.predicate is None else self.predicate(item):
                return item


def forwards(base: Any) -> Callable[[Any], Cursor]:
    return lambda sequence, /: SequenceCursor(base, sequence, 0, 1)


def backwards(base: Any) -> Callable[[Any], Cursor]:
    return lambda sequence, /: SequenceCursor(base, sequence, base.__len__(sequence) - 1, -1)


def snapshot(base: Any, part: int = KEYS, reverse: bool = False, of_view: bool = False) -> Callable[[Any], Cursor]:
    def body(container: Any, /) -> Cursor:
        if of_view:
            container = view_source(container)
        keys = keys_of(base, container)
        return SnapshotCursor(base, container, keys[::-1] if reverse else keys, part)

    return body


def keys_of(base: Any, container: Any) -> tuple[Any, ...]:
    """What the built-in class would iterate over, whatever a subclass does. It has a rule, and is not inlined."""
    return tuple(base.__iter__(container))


def along_deque(step: int) -> Callable[[Any], Cursor]:
    return lambda items, /: DequeCursor(items, step)


def range_forwards(numbers: range, /) -> Cursor:
    return RangeCursor(numbers)


def range_backwards(numbers: range, /) -> Cursor:
    return RangeCursor(numbers[::-1])


def iter_(value: Any, sentinel: Any = MISSING, /) -> Any:
    if sentinel is not MISSING:
        return CallCursor(value, sentinel) if callable(value) else call_failing(iter, value, sentinel)
    method = look_up(type(value), "__iter__")
    if method is None or not is_iterable(value):
        return call_failing(iter, value)
    if method is MISSING:
        return IndexCursor(value, 0, 1)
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
    if method is None or not has_method(sequence, "__getitem__") or is_subtype(type(sequence), dict):
        return call_failing(reversed, sequence)
    return IndexCursor(sequence, len(sequence) - 1, -1)


def enumerate_(iterable: Any, start: int = 0) -> Cursor:
    return Enumerate(iterable, start)


def zip_(*iterables: Any, strict: bool = False) -> Cursor:
    return Zip(iterables, bool(strict))


def map_(function: Callable[..., Any], first: Any, /, *others: Any) -> Cursor:
    return Map(function, (first, *others))


def filter_(predicate: Callable[[Any], Any] | None, iterable: Any, /) -> Cursor:
    return Filter(predicate, iterable)


def tensor_rows(tensor: Any, /) -> Cursor:
    return SequenceCursor(type(tensor), tensor, 0, 1) if tensor.ndim else call_failing(iter, tensor)
