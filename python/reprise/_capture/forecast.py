"""How much longer a loop that is being recorded will go on. It runs unrecorded, and no code of the user's."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from reprise._capture.cursors import (
    Counted,
    Cursor,
    DequeCursor,
    Enumerate,
    Map,
    RangeCursor,
    SequenceCursor,
    SnapshotCursor,
    Zip,
)
from reprise._capture.iterators import Accumulate, Chain, Count, Pairwise, Repeat, Selections, Slice
from reprise._capture.progress import BarCursor
from reprise._core import Tensor

_UNKNOWN = (None,)
_TOO_MANY_TO_UNROLL = 10_000


def _of_sequence(cursor: SequenceCursor) -> tuple[Any, ...] | None:
    sequence, base = cursor._sequence, cursor._base
    if sequence is not None and base in (list, tuple):
        return cursor.__length_hint__(), sequence
    if base in (Tensor, np.ndarray):
        return cursor.__length_hint__(), sequence
    is_long = sequence is not None and base.__len__(sequence) >= _TOO_MANY_TO_UNROLL
    return (cursor.__length_hint__(),) if is_long else None


def _of_slice(cursor: Slice) -> tuple[Any, ...] | None:
    whole = forecast(cursor._items)
    if whole is None or cursor._stop is None:
        return whole
    left = cursor._stop - cursor._taken
    return (min(left, whole[0] or left) // cursor._step, cursor._stop, *whole[1:])


def _of_selections(cursor: Selections) -> tuple[Any, ...] | None:
    """Short pools may give many trips, so what counts is that they hold no arrays or layers."""
    is_alike = all(type(pool) is range or np.isscalar(pool[0]) for pool in cursor._pools)
    left = cursor._total - cursor._count
    return (left, cursor._total) if is_alike or left >= _TOO_MANY_TO_UNROLL // 10 else None


def _of_zip(cursor: Zip) -> tuple[Any, ...] | None:
    parts = [part for part in map(forecast, cursor._iterators) if part is not None]
    if len(parts) < len(cursor._iterators):
        return None
    trips = min((part[0] for part in parts if part[0] is not None), default=None)
    return (trips, *(bound for part in parts for bound in part[1:]))


def forecast(iterator: Any) -> tuple[Any, ...] | None:
    """The trips that are left, or None if that is unknown, then the numbers and containers that bound them.

    `...` is a bound that always changes. A loop that is to be unrolled has no forecast.
    """
    if type(iterator) is BarCursor:
        return None, ...  # When the bar is drawn depends on the clock.
    kind = type(iterator).__base__
    if kind is RangeCursor:
        return iterator.__length_hint__(), iterator._value, iterator._stop, iterator._step
    if kind is SnapshotCursor and iterator._container is not None:
        return iterator.__length_hint__(), iterator._container
    if kind is DequeCursor and type(iterator._items) is deque:
        return iterator.__length_hint__(), iterator._items
    if kind is SequenceCursor:
        return _of_sequence(iterator)
    if kind in (Enumerate, Counted, Pairwise, Accumulate, Chain):
        return forecast(iterator._items)
    if kind is Map:
        return forecast(iterator._rows)
    if kind is Zip:
        return _of_zip(iterator)
    if kind is Slice:
        return _of_slice(iterator)
    if kind is Repeat:
        return iterator._left, iterator._left
    if issubclass(type(iterator), Selections):
        return _of_selections(iterator)
    return None if issubclass(type(iterator), Cursor) and kind is not Count else _UNKNOWN
