"""Records a function at enough lengths of its axes for one program to serve them all."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from reprise import _programs
from reprise._capture.numpy import new_lengths

if TYPE_CHECKING:
    from reprise._export import _Export

_Lengths = tuple[int, ...]

_FEW = 16  # Up to so many lengths, code for each is the quickest and costs little.
_MOST_RECORDINGS = 2048
_PIECES = (1, 2, 4, 8, 16, 32, 64)
_USUAL_LENGTH = 211  # At which to record for any length.
_SHORT = 8  # Up to this, a length may need a recording of its own beside that one.


class _Unsuited(Exception):
    """Says why fewer recordings than one for each length will not do."""


def record_for_axes(job: _Export) -> Any:
    """The compiled program."""
    spans = [range(axis.least, axis.most + 1) for axis in job.axes]
    job.record(job.example_lengths)  # Whatever is wrong with the function itself shows here.
    reasons: list[str] = []
    for method in (_stretch, _cut_into_pieces) if math.prod(map(len, spans)) > _FEW else ():
        doubts = list(job.doubts)
        try:
            return method(job, spans)
        except _Unsuited as unsuited:
            job.doubts = doubts
            reasons += unsuited.args
    _limit(job, spans, reasons)
    return _programs.compile(_record_each(job, spans))


def _limit(job: _Export, spans: Sequence[Sequence[int]], reasons: list[str]) -> None:
    if (count := math.prod(map(len, spans))) > _MOST_RECORDINGS:
        why = "; and ".join(reasons) or "only a first axis can do with fewer"
        raise job.refusal(
            None,
            f"its lengths need {count:,} recordings, since {why}",
            f"narrow its axes, so that they need no more than {_MOST_RECORDINGS:,}",
        )


def _record_each(job: _Export, spans: Sequence[Sequence[int]]) -> Any:
    draft = None
    for lengths in itertools.product(*spans):
        draft = _add_recording(job, draft, lengths)
    return draft


def _add_recording(job: _Export, draft: Any, lengths: _Lengths) -> Any:
    try:
        recorded = job.record(lengths)
    except Exception as error:
        error.add_note(
            f"export was recording {job.name} with {job.describe(lengths)}, for which it cuts or repeats the example. "
            "Narrow the axis with `least` and `most`, or give a longer example."
        )
        raise
    if draft is None:
        return recorded
    try:
        _programs.join(draft, recorded)
    except ValueError as error:
        reason = f"with {job.describe(lengths)} {error} than at other lengths"
        raise job.refusal(None, reason, "make that the same at all lengths, or narrow the axis") from None
    return draft


def _is_only_first(job: _Export, axis: int) -> bool:
    return all(axis not in axes[1:] for axes in job.input_axes)


# NumPy code: one recording, whose flow takes any length.


def _stretch(job: _Export, spans: list[range]) -> Any:
    marked = [array for array, axes in zip(job.examples, job.input_axes, strict=True) if axes]
    if not all(type(x) is np.ndarray for x in marked) or not all(_is_only_first(job, k) for k in range(len(spans))):
        raise _Unsuited
    recorded = _unlike_lengths(job)
    try:
        with new_lengths.bounded_by(2 * sum(axis.most + 1 for axis in job.axes)):
            draft = job.record(recorded, stretches=True)
        native = _programs.compile(draft)
    except Exception as error:
        raise _Unsuited(f"one recording for all failed ({str(error).splitlines()[0]})") from None
    rigid = f"{job.rigid_call} needs the length itself" if job.rigid_call else ""
    unserved = []
    for lengths in dict.fromkeys(_trials(spans, recorded)):
        try:
            _programs.run(native, job.inputs_at(lengths))
        except RuntimeError as error:
            if job.raises_at(lengths):
                continue
            if len(spans) > 1 or lengths[0] > _SHORT:
                raise _Unsuited(rigid or f"one recording fails with {job.describe(lengths)} ({error})") from None
            unserved.append(lengths)
    for lengths in unserved:
        _add_recording(job, draft, lengths)
    return _programs.compile(draft) if unserved else native


def _unlike_lengths(job: _Export) -> _Lengths:
    """A prime for each axis that divides no other extent, and that the example has room for unless it is short."""
    taken = {n for x, axes in zip(job.examples, job.input_axes, strict=True) for n in _fixed_extents(x.shape, axes)}
    lengths = []
    for axis, example in zip(job.axes, job.example_lengths, strict=True):
        longest = min(axis.most, _USUAL_LENGTH, example if example > 2 * _FEW else _USUAL_LENGTH)
        free = [n for n in range(max(axis.least, 2), max(longest, axis.least + 2 * _FEW) + 1) if _is_prime(n)]
        free = [n for n in free if n <= axis.most and not any(other % n == 0 for other in taken - {0})]
        if not free:
            raise _Unsuited
        lengths.append(free[-1])
        taken.add(free[-1])
    return tuple(lengths)


def _fixed_extents(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1:] if axes else shape


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def _trials(spans: list[range], recorded: _Lengths) -> Iterator[_Lengths]:
    """The lengths at which to see that the flow does not fail. At no length can it give a wrong result."""
    yield tuple([span[-1] for span in spans])
    for axis, span in enumerate(spans):
        steps = [len(span) * 2**k // 3**k for k in range(1, 32)]
        for length in (*span[: 4 * _FEW], *span[-3:], *[span[step] for step in steps]):
            yield (*recorded[:axis], length, *recorded[axis + 1 :])


# Tensor code whose rows do not meet: a recording for each of a few sizes of piece.


def _cut_into_pieces(job: _Export, spans: list[range]) -> Any:
    firsts = [axis for axis, span in enumerate(spans) if _is_only_first(job, axis) and len(span) > len(_PIECES)]
    for axis in sorted(firsts, key=lambda axis: -len(spans[axis])):
        most = spans[axis][-1]
        sizes = [size for size in (0, *_PIECES) if size <= most and (size > 0 or 0 in spans[axis])]
        pieces = [*spans[:axis], sizes, *spans[axis + 1 :]]
        if math.prod(map(len, pieces)) > _MOST_RECORDINGS:
            _limit(job, pieces, ["each length of an axis other than the batch needs its own"])
        singles = itertools.product(*spans[:axis], [1], *spans[axis + 1 :])
        with contextlib.suppress(Exception):  # It may refuse lengths that are not among its own.
            if all(_has_separate_rows(job, axis, single) for single in reversed(list(singles))):
                return _programs.compile(_record_each(job, pieces), axis)
    if firsts:
        raise _Unsuited("it is not tensor code that computes each row from that row alone")
    raise _Unsuited


def _has_separate_rows(job: _Export, axis: int, single: _Lengths) -> bool:
    """It is recorded at no fewer rows than the most, so that a slice which would leave some out does so there."""
    most = job.axes[axis].most
    rows = _programs.telling_length(job.record(single), most)
    lengths = (*single[:axis], rows, *single[axis + 1 :])
    if not _programs.keeps_rows_apart(job.record(lengths), axis):
        return False
    inputs = list(zip(job.inputs_at(lengths), job.input_axes, strict=True))
    return _programs.scales_with_rows(
        job.entry, lambda count: [x[:count] if axis in axes else x for x, axes in inputs], rows, most
    )
