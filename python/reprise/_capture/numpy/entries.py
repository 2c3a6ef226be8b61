"""How an entry gets into the table. `src/capture/numpy/table.h` gives the meaning of roles and traits."""

from __future__ import annotations

from collections.abc import Callable
from inspect import CO_VARARGS
from types import FunctionType, GetSetDescriptorType
from typing import Any

import numpy as np

from reprise import _core, _structured
from reprise._capture.numpy.limits import LIMITS, Limit

Body = Callable[..., Any]

# By its public name, each callable or attribute in the table, and whether the engine can compute it from arrays.
LISTED: dict[str, tuple[Any, bool]] = {}


def _parameters_of(body: FunctionType) -> str:
    code = body.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    star = "..." if code.co_flags & CO_VARARGS else "*"
    return " ".join((*names[: code.co_argcount], star, *names[code.co_argcount :]))


def _up_to(limit: Limit, body: Body) -> Body:
    def limited(*args: Any, **kwargs: Any) -> Any:
        arrays = [x for x in (*args, *kwargs.values()) if isinstance(x, _core.Tensor)]
        prefer_faster_numpy(any(x.dtype.kind in limit.kinds and x.size > limit.elements for x in arrays))
        return body(*args, **kwargs)

    return limited


def add(
    name: str,
    function: Any,
    body: Body | None,
    parameters: str = "",
    roles: str = "operand setting",
    traits: str = "",
    binary: Any = None,
    oracle: Any = None,
) -> None:
    """`parameters` names what the body takes: after `*` by keyword only, and `...` is any number by position."""
    if not parameters and isinstance(body, FunctionType):
        parameters = _parameters_of(body)
    if body is not None and (limit := LIMITS.get(name.rpartition(".")[2])):
        body = _up_to(limit, body)
    if oracle is None:
        oracle = function.__get__ if isinstance(function, GetSetDescriptorType) else function
    _core.capture.install_entry(function, oracle, body, parameters, roles, traits.replace("constant", ""), binary)
    if name:
        LISTED[name] = function, traits != "constant"


def functions(
    names: str,
    body: Body | None,
    parameters: str = "",
    roles: str = "operand setting",
    traits: str = "",
    module: Any = np,
) -> None:
    """One entry for each of these functions that this version of the module has."""
    for name in names.split():
        if name in vars(module):
            add(f"{module.__name__}.{name}", vars(module)[name], body, parameters, roles, traits)


def methods(
    names: str, body: Body | None, parameters: str = "", roles: str = "operand setting", traits: str = ""
) -> None:
    """The same for methods and attributes of arrays and, unless they write, of scalars."""
    for name in names.split():
        if name in vars(np.ndarray):
            add(f"ndarray.{name}", vars(np.ndarray)[name], body, parameters, roles, traits)
        if name in vars(np.generic) and roles.startswith("operand") and not name.startswith("__"):
            add("", vars(np.generic)[name], body, parameters, roles, traits)


def alike(
    names: str, parameters: str, roles: str = "operand setting", traits: str = "", module: Any = np, source: Any = _core
) -> None:
    """Entries for functions that Reprise has under the same name, and for the methods of that name."""
    for name in names.split():
        functions(name, getattr(source, name), parameters, roles, traits, module)
        if module is np:
            methods(name, getattr(source, name), parameters, roles, traits)


def cast(x: Any, dtype: Any) -> Any:
    if dtype is None:
        return _core.asarray(x)
    leave_wild_conversion(x, dtype)
    return _core.asarray(x, dtype)


def leave_wild_conversion(x: Any, dtype: Any) -> None:
    """What NumPy makes of a float that a wide unsigned dtype cannot hold depends on how it was compiled."""
    if isinstance(x, _core.Tensor) and x.dtype.kind in "fc" and np.dtype(dtype) in (np.uint32, np.uint64):
        prefer_numpy_where(~((x.real > -(2.0**31)) & (x.real < 2.0 ** np.iinfo(dtype).bits)), x)


def require(condition: bool) -> None:
    """Leave the call to NumPy unless the condition holds."""
    if not condition:
        raise NotImplementedError("Reprise's NumPy table does not cover these arguments")


def require_all(holds: Any) -> None:
    """The same for a test of elements, which a replay repeats. If one example fails it, `vmap` runs each in turn."""
    require(not _structured.holds_anywhere(_core.logical_not(holds)))


def require_exact_as_floats(x: Any) -> None:
    """The libraries' versions differ on whether they convert integers before they subtract or compare them."""
    if x.dtype.kind in "iu" and x.itemsize == 8:
        require_all(abs(x.astype(float)) < 2**53)


class Deferred(Exception):
    """Makes a call run between two regions without being a break: in NumPy or, under a transform, in its body again."""


def prefer_numpy(condition: bool, *operands: Any) -> None:
    """Defer the call if the condition holds, unless a transform needs the engine for it."""
    if condition and not any(map(_core.capture.is_wrapped, operands)):
        raise Deferred


def is_numpy_at_hand() -> bool:
    """Whether a call may be deferred only to save time. An export has no NumPy, and a transform needs linked loops."""
    return bool(_core.capture.borrows_linalg() and not _core.capture.is_following())


def prefer_faster_numpy(condition: bool) -> None:
    prefer_numpy(condition and is_numpy_at_hand())


def prefer_numpy_where(condition: Any, *operands: Any) -> None:
    """The same for a test of elements, which a replay repeats."""
    prefer_numpy(not any(map(_core.capture.is_wrapped, operands)) and bool(_core.any(condition)))


def leave_to_library(*operands: Any) -> None:
    """Defer the call. This returns only in a body that a transform needs, once that runs between two regions."""
    prefer_numpy(True, *operands)
    if _core.capture.is_recording():
        raise Deferred
