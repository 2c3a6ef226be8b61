"""Where the operands of a step come from, and where a foreign call leaves them, across the user's functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from types import BuiltinMethodType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from reprise._capture.sources import is_users_module
from reprise._capture.support import MISSING
from reprise._core import Tensor
from reprise._escapes.dataflow import Path, Source, Step, Value
from reprise._escapes.displays import DISPLAYS, is_display
from reprise._escapes.frames import Frame, own_attributes
from reprise._escapes.outside import is_function, package_of

ANY = "any", None  # Ends the path of a place somewhere inside an object.

# The methods that keep their arguments in their object, and the functions that keep some in the others.
_KEEPERS = frozenset("""
    add append appendleft extend fill insert put send set setdefault update write write_bytes write_text writelines
    writerow
""".split())  # noqa: SIM905  # fmt: skip
SAVERS = frozenset("""
    copyto dump exec heappush heappushpop heapreplace insort insort_left insort_right pack_into save savetxt savez
    setitem tofile
""".split())  # noqa: SIM905  # fmt: skip
# The packages that keep no number in their globals. Displays, files and the environment are traced by themselves.
_STATELESS = DISPLAYS | frozenset("""
    None array bisect builtins cmath collections contextlib copy csv dataclasses datetime decimal fractions functools
    genericpath hashlib heapq io itertools json math numpy operator os pathlib pickle posix posixpath pprint queue
    random re reprise scipy statistics string struct textwrap time types typing warnings
""".split())  # noqa: SIM905  # fmt: skip
# The modules in whose objects a method that gives a result keeps nothing, unless it is one of the keepers.
_VALUES = tuple(f"{name}." for name in """
    builtins collections decimal fractions numpy re scipy.interpolate scipy.sparse scipy.spatial scipy.stats
""".split())  # noqa: SIM905  # fmt: skip


def library_of(value: Any) -> str | None:
    """The package of a module or a callable, if it may keep numbers in globals that no code of the user's shows."""
    value = value.__func__ if type(value) is MethodType else value
    if type(value) is BuiltinMethodType and not isinstance(value.__self__, (ModuleType, type(None))):
        value = type(value.__self__)
    if type(value) is ModuleType:
        package = str(vars(value).get("__name__")).partition(".")[0]
    elif type(value) is MethodDescriptorType:
        package = package_of(value.__objclass__)
    elif callable(value):
        package = package_of(value)
    else:
        return None
    is_seen = is_users_module(package) and (type(value) is FunctionType or issubclass(type(value), type))
    return None if is_seen or package.lstrip("_") in _STATELESS else package.lstrip("_")


def remembers(owner: Any, method: Any) -> bool:
    """Whether a foreign object may keep the arguments of a call whose result is used."""
    if owner is MISSING:
        return not any(hasattr(kind, str(method)) for kind in (dict, list, np.ndarray, str, Tensor))
    module = vars(type)["__module__"].__get__(type(owner))
    return _may_keep(owner, method) and not is_function(owner) and not f"{module}.".startswith(_VALUES)


def owner_of(method: Any) -> Any:
    """The object of a bound method that may keep its arguments there, or else None."""
    is_bound = type(method) in (BuiltinMethodType, MethodType) and method.__self__ is not None
    return method.__self__ if is_bound and _may_keep(method.__self__, method.__name__) else None


def _may_keep(owner: Any, method: Any) -> bool:
    if issubclass(type(owner), (FunctionType, ModuleType, Tensor, type)) or is_display(owner):
        return False
    return package_of(owner) not in ("numpy", "random") or (type(owner) is np.ndarray and method in _KEEPERS)


def kept_by(frame: Frame, offset: int, is_reached: Callable[[Value], bool]) -> list[Path]:
    """The objects and files that a foreign call may put those of its arguments in."""
    step = frame.flow.steps[offset]
    if step.name == "setattr" and len(step.operands) == 4 and step.operands[1].path and step.operands[2].path:
        return [(*step.operands[1].path, ("attribute", step.operands[2].path[0][1]))]
    kept = [step.keyword("file" if step.name == "print" else "out").path]
    if step.name in _KEEPERS or frame.flow.is_for_effect(offset):
        owner = frame.value_of(step.path[:-1])
        if len(step.path) == 1 or step.name in own_attributes(owner):  # It may be a method of some other object.
            kept += [step.path] * (owner_of(frame.value_of(step.path)) is not None)
        elif _may_keep(owner, step.name):
            kept.append(step.path[:-1])
    if step.name in SAVERS:
        kept += [operand.path for operand in step.operands[1:3] if not is_reached(operand)]
    return [(*path, ANY) for path in kept if path]


def behind(frame: Frame, source: Source, flat_names: Iterable[str] = ()) -> list[tuple[Frame, Value]]:
    """What a source has a derivative by. It also goes through the functions that are named, which give none."""
    if isinstance(source, str):
        return _passed_for(frame, source)
    offset, position = source if isinstance(source, tuple) else (source, None)
    step = frame.flow.steps[offset]
    if not frame.passes_on(step) and not (step.kind == "call" and step.name in flat_names):
        return []
    callee = frame.callee(step) if step.kind in ("call", "load") else None
    if callee is not None and callee.code.co_name != "__init__":
        results = [step.operands[0] for step in callee.flow.steps.values() if step.kind == "return"]
        return [(callee, result if position is None else result.item(position)) for result in results]
    if step.kind == "tuple" and position is not None:
        return [(frame, operand) for operand in step.operands[position : position + 1]]
    named = [Value(path=step.path)] if step.kind != "call" and step.path else []
    return [(frame, operand) for operand in (*step.operands, *named) if operand not in step.labels]


def _passed_for(frame: Frame, parameter: str) -> list[tuple[Frame, Value]]:
    caller = frame.caller
    if caller is None:
        return []
    if frame.depth > 0:
        return [(caller, operand) for operand in frame.arguments.get(parameter, ())]
    step = caller.flow.steps.get(caller.offset)
    if step is None:
        return []
    callee = caller.callee(step)
    if callee is not None and callee.code is frame.code:
        return [(caller, operand) for operand in callee.arguments.get(parameter, ())]
    # Other code is in between, so an argument can be told only by its identity.
    operands, value = step.operands, frame.variables.get(parameter)
    same = [operand for operand in operands if caller.value_of(operand.path) is value]
    may_be_made = parameter != "self" and not any(value is each for each in frame.code.co_consts)
    return [(caller, operand) for operand in same or (operands if may_be_made else ())]


def _fetched_by(step: Step) -> Path:
    """The place that a call such as `getattr(self, "x", None)` or `cache.get("x")` reads."""
    names = [operand.path for operand in step.operands[1:]]
    if step.name == "getattr" and len(names) > 1 and names[0] and names[1][:1] and names[1][0][0] == "constant":
        return (*names[0], ("attribute", names[1][0][1]))
    if step.name == "get" and names and names[0][:1] and names[0][0][0] == "constant":
        return (*step.path[:-1], ("item", names[0][0][1]))
    return ()


def _used_by(frame: Frame, path: Path) -> Path:
    """The object that a path takes its numbers from, where it ends in a method or goes into an array."""
    for end in range(1, len(path)):
        if type(frame.value_of(path[:end])) in (Tensor, np.ndarray):
            return path[:end]
    return path[:-1] if len(path) > 1 and callable(frame.value_of(path)) else path


def _holders_of(frame: Frame, step: Step) -> list[Value]:
    """What a named value is taken from, where its name does not tell enough."""
    sources = [source for operand in step.operands[:1] for source in operand.sources]
    if len(step.path) == 1 or frame.value_of(step.path) is MISSING or _used_by(frame, step.path) != step.path:
        return [Value(frozenset(sources))]
    is_of_a_variable = len(step.path) == 2 and step.path[0][0] == "local"  # Such as the item of a loop.
    return [Value(frozenset(each for each in sources if not isinstance(each, str)))] * is_of_a_variable


def origins(frame: Frame, values: Iterable[Value], flat_names: Iterable[str] = ()) -> Iterator[tuple[Frame, Path]]:
    """The named values that some operands are worked out from, as far back as the transformed function's arguments."""
    for owner, value in ancestors(frame, values, flat_names):
        if value.path and value.path[0][0] != "constant":
            yield owner, _used_by(owner, value.path)


def ancestors(frame: Frame, values: Iterable[Value], flat_names: Iterable[str] = ()) -> Iterator[tuple[Frame, Value]]:
    """The operands themselves, and all the values on the way back to those."""
    pending, seen = [(frame, value) for value in values], set[tuple[Frame, Source]]()
    for frame, value in pending:
        yield frame, value
        for source in value.sources:
            if (frame, source) in seen or (frame.is_transformed and isinstance(source, str)):
                continue
            seen.add((frame, source))
            step = frame.flow.steps.get(source) if isinstance(source, int) else None
            if step is not None and step.kind == "call" and (fetched := _fetched_by(step)):
                pending.append((frame, Value(path=fetched)))
            elif step is not None and step.kind in ("load", "lookup") and step.path and frame.callee(step) is None:
                pending += [(frame, Value(path=step.path)), *((frame, each) for each in _holders_of(frame, step))]
            else:
                pending += behind(frame, source, flat_names)
