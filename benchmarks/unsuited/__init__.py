"""Programs that suit `jit` badly. Each comes with a function that makes the arguments for one call."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

from unsuited import chores, graphs, objects, recursion, sorting, strings

Program = tuple[Callable[..., Any], Callable[[random.Random], tuple[Any, ...]]]

PROGRAMS: dict[str, Program] = {
    function.__name__: (function, make)
    for module in (recursion, sorting, strings, graphs, objects, chores)
    for function, make in module.PROGRAMS
}
