"""Adds up the time that a jitted function has taken, by line and cause."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from types import CodeType
from typing import Any

from reprise._capture.findings import Finding, of_event, of_interruption

_RESTS = "The regions hold too little to pay, so CPython now runs the whole function"
_NATIVE_STEP = "_solve_natively"  # It runs between two regions, but is native code.
_REPLACE = "compute it with NumPy's functions, or if it is only output, do it less often or outside the jitted function"


@dataclasses.dataclass(frozen=True)
class Cost(Finding):
    """A line that holds a `share` of the time, and why that is not native."""

    share: float = 0.0

    @property
    def is_in_cpython(self) -> bool:
        """Whether it has had the whole function left to CPython."""
        return self.reason.endswith(_RESTS)


class TimeSpent:
    """Takes the rows of `describe_time` in C++, and the findings of the function's events with their kinds."""

    def __init__(self, rows: list[Any], events: list[tuple[str, Finding]], code: CodeType | None) -> None:
        self._events, self._code = events, code
        self._causes: dict[Finding, float] = defaultdict(float)
        totals = dict.fromkeys(("native", "recording", "resting"), 0.0)
        for seconds, kind, name, subject, location in rows:
            if kind in totals or subject == _NATIVE_STEP:
                totals[kind if kind in totals else "native"] += seconds
            else:
                self._causes[self._cause(kind, name, subject, location)] += seconds
        if totals["resting"]:
            self._charge_resting(totals["resting"])
        self.recording_seconds = totals["recording"]
        self.seconds = totals["native"] + sum(self._causes.values())
        self.native_share = totals["native"] / self.seconds if self.seconds else None
        ranked = sorted(self._causes.items(), key=lambda cause: -cause[1])
        self.costs = tuple(Cost(**vars(cause), share=seconds / self.seconds) for cause, seconds in ranked)

    def _last(self, *kinds: str) -> Finding | None:
        return next((found for kind, found in reversed(self._events) if kind in kinds), None)

    def _cause(self, kind: str, name: str, subject: str, location: Any) -> Finding:
        if kind == "end":
            cause = of_interruption((name, subject, location), self._code)
            return dataclasses.replace(cause, remedy=_REPLACE) if name in ("library", "unknown_call") else cause
        cause = of_event((kind, name, subject, location), self._code)
        if kind != "unrecorded":
            return cause
        if handed_over := self._last("costly"):
            return handed_over
        limit, change = self._last("bounded", "unaffordable"), self._last("rerecorded")
        if limit and change:
            return dataclasses.replace(change, reason=f"{change.reason}; {limit.reason}", remedy=limit.remedy)
        return limit or self._last("refused") or cause

    def _charge_resting(self, seconds: float) -> None:
        """CPython's time is not taken by line. It goes to what cost the most while the function was captured."""
        worst = max(self._causes, key=self._causes.__getitem__, default=None)
        if worst is None or not self._last("rested"):
            cause = self._last("costly") or of_event(("rested", "", "", (None, 0)), self._code)
        else:
            seconds += self._causes.pop(worst)
            cause = dataclasses.replace(worst, reason=f"{worst.reason}. {_RESTS}")
        self._causes[cause] += seconds
