"""How much longer a loop that is being recorded will go on. It runs unrecorded, and no code of the user's."""

from __future__ import annotations

from typing import Any

import numpy as np

from reprise._capture.cursors import Cursor, Enumerate, Map, RangeCursor, SequenceCursor, Zip
from reprise._core import Tensor

_UNKNOWN = (None,)


def _of_sequence(cursor: SequenceCursor) -> tuple[Any, ...] | None:
    sequence, base = cursor._sequence, cursor._base
    length = 0 if sequence is None else base.__len__(sequence)
    holds_numbers = base in (list, tuple) and length > 0 and type(base.__getitem__(sequence, 0)) in (int, float)
    if base not in (Tensor, np.ndarray) and not holds_numbers:
        return None
    return (length - cursor._index if cursor._step > 0 else cursor._index + 1,)


def forecast(iterator: Any) -> tuple[Any, ...] | None:
    """The trips that are left, or None if that is unknown, then the numbers that bound them.

    A loop over objects has no forecast: each trip does something else.
    """
    if type(iterator) is RangeCursor:
        value, stop, step = iterator._value, iterator._stop, iterator._step
        return max(0, -((value - stop) // step)), value, stop, step
    if type(iterator) is SequenceCursor:
        return _of_sequence(iterator)
    if type(iterator) is Enumerate:
        return forecast(iterator._items)
    if type(iterator) is Map:
        return forecast(iterator._rows)
    if type(iterator) is not Zip:
        return None if issubclass(type(iterator), Cursor) else _UNKNOWN
    parts = [part for part in map(forecast, iterator._iterators) if part is not None]
    if len(parts) < len(iterator._iterators):
        return None
    trips = min((part[0] for part in parts if part[0] is not None), default=None)
    return (trips, *(bound for part in parts for bound in part[1:]))
