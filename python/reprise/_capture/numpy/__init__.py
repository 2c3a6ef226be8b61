"""The NumPy table: the calls on NumPy's arrays and scalars that the engine computes.

While a call is recorded, NumPy makes it too, and so decides what is raised, which results are views, and the dtype,
shape and memory order of the others. An entry's body only has to compute their elements, from tensors. If it raises, or
lacks a parameter, the call is left to NumPy as a break.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from reprise import _libraries
from reprise._capture.numpy import (
    arrays,
    elementwise,
    lengths,
    libraries,
    matrices,
    new_lengths,
    numbers,
    polynomials,
    reductions,
)

# Importing these would be slow, so their entries wait until the program has done so.
_LATE = {
    "numpy.fft": libraries.install_fft,
    "numpy.polynomial.polynomial": libraries.install_polynomial,
}
_LATE_RULES = list(_libraries.MODULES)


# By class, the body for a call of the table that is given one of its instances. It gets the callable first.
ADAPTERS: dict[type, Callable[..., Any]] = {}


def adapter_for(argument: Any) -> Callable[..., Any] | None:
    extend()
    items = argument if type(argument) in (list, tuple) else [argument]
    return next((ADAPTERS[type(item)] for item in items if type(item) in ADAPTERS), None)


def install() -> None:
    elementwise.install()
    arrays.install()
    reductions.install()
    polynomials.install()
    numbers.install()
    matrices.install()
    lengths.install()
    new_lengths.install()


def _is_imported(module: object) -> bool:
    return module is not None and not getattr(getattr(module, "__spec__", None), "_initializing", False)


def extend() -> bool:
    """Add the entries and the rules of the libraries that have been imported since. Return whether there were any."""
    ready = [name for name in _LATE if _is_imported(sys.modules.get(name))]
    for name in ready:
        _LATE.pop(name)(sys.modules[name])
    ruled = [name for name in _LATE_RULES if _is_imported(sys.modules.get(name))]
    _LATE_RULES[:] = [name for name in _LATE_RULES if name not in ruled]
    for name in ruled:
        _libraries.install(name)
    return bool(ready or ruled)
