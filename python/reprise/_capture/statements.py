"""What the decoders call for the instructions that do more than apply one operator."""

from __future__ import annotations

import builtins
import sys
from typing import Any

from reprise._capture.support import (
    DONE,
    MISSING,
    THROWN,
    bind,
    call_failing,
    call_outside,
    call_unknown,
    has_flag,
    is_iterable,
    is_subtype,
    look_up,
    type_name,
)
from reprise._core import capture as _native

resume = _native.resume
_IMPORT = builtins.__import__
_STOP_VALUE = vars(StopIteration)["value"]
_SEQUENCE_FLAG, _MAPPING_FLAG, _MATCH_SELF_FLAG = 1 << 5, 1 << 6, 1 << 22
_COUNTS_EXCESS = sys.version_info >= (3, 14)
_CLOSE_RETURNS = sys.version_info >= (3, 13)


def build_dict(*items: Any) -> dict[Any, Any]:
    result = {}
    index = 0
    while index < len(items):
        result[items[index]] = items[index + 1]
        index += 2
    return result


def build_dict_with_keys(*items: Any) -> dict[Any, Any]:
    keys, result = items[-1], {}
    index = 0
    while index < len(keys):
        result[keys[index]] = items[index]
        index += 1
    return result


def extend_starred(items: list[Any], iterable: Any) -> None:
    if type(iterable) is not tuple and not is_iterable(iterable):
        call_failing(lambda: [*iterable])
    items.extend(iterable)


def update_starred(target: dict[Any, Any], mapping: Any) -> None:
    if type(mapping) is not dict and not hasattr(mapping, "keys"):
        call_failing(lambda: {**mapping})
    target.update(mapping)


def _merge_for_real(function: Any, first: Any, second: Any) -> None:
    function(**first, **second)


def merge_keywords(target: dict[Any, Any], mapping: Any, function: Any) -> None:
    if type(mapping) is dict and not target:
        return target.update(mapping)
    if look_up(type(mapping), "__iter__") is dict.__iter__:  # Then CPython passes over a subclass's other methods.
        mapping = dict(dict.items(mapping))
    if not hasattr(mapping, "keys"):
        call_failing(_merge_for_real, function, {}, mapping)
    for key in list(mapping.keys()):
        if key in target:
            call_failing(_merge_for_real, function, {key: None}, {key: None})
        target[key] = mapping[key]


def starred_arguments(function: Any, iterable: Any) -> tuple[Any, ...]:
    if not is_iterable(iterable):
        call_failing(lambda: function(*iterable))
    return tuple(iterable)


def call_spread(function: Any, iterable: Any, named: dict[str, Any] | None) -> Any:
    args = starred_arguments(function, iterable)
    return function(*args) if named is None else function(*args, **named)


def _take(value: Any, count: int) -> tuple[list[Any], Any]:
    if not is_iterable(value):
        raise TypeError(f"cannot unpack non-iterable {type_name(type(value))} object")
    items = iter(value)
    taken: list[Any] = []
    while len(taken) < count and (item := next(items, DONE)) is not DONE:
        taken.append(item)
    return taken, items


def unpack(value: Any, count: int) -> tuple[Any, ...]:
    if type(value) is tuple and len(value) == count:
        return value
    taken, items = _take(value, count)
    if len(taken) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(taken)})")
    if next(items, DONE) is not DONE:
        is_counted = _COUNTS_EXCESS and (type(value) is list or type(value) is tuple or type(value) is dict)
        raise ValueError(f"too many values to unpack (expected {count}{f', got {len(value)}' if is_counted else ''})")
    return tuple(taken)


def unpack_starred(value: Any, before: int, after: int) -> tuple[Any, ...]:
    taken, items = _take(value, before)
    rest = list(items) if len(taken) == before else []
    if len(taken) + len(rest) < before + after:
        expected, found = before + after, len(taken) + len(rest)
        raise ValueError(f"not enough values to unpack (expected at least {expected}, got {found})")
    return (*taken, rest[: len(rest) - after], *rest[len(rest) - after :])


def delete_global(variables: dict[str, Any], name: str) -> None:
    if name not in variables:
        raise NameError(f"name '{name}' is not defined", name=name)
    del variables[name]


def import_name(level: int, names: Any, name: str, variables: dict[str, Any], scope: dict[str, Any]) -> Any:
    """A module that has been imported already is only looked up."""
    importer = scope.get("__import__", _IMPORT)
    if importer is not _IMPORT:
        return call_unknown(importer, name, variables, None, names, level)
    module = sys.modules.get(name) if level == 0 else None
    if module is not None and not getattr(getattr(module, "__spec__", None), "_initializing", False):
        if names is None and (package := sys.modules.get(name.partition(".")[0])) is not None:
            return package
        if names is not None and all([wanted in getattr(module, "__dict__", ()) for wanted in names]):
            return module
    return call_outside(importer, name, variables, None, names, level)


def _import_for_real(module: Any, name: str) -> Any:
    scope: dict[str, Any] = {"__builtins__": {"__import__": lambda *_: module}}
    exec(compile(f"from _ import {name} as found", __file__, "exec"), scope)  # The compiler has checked the name.
    return scope["found"]


def import_from(module: Any, name: str) -> Any:
    found = getattr(module, name, MISSING)
    return call_outside(_import_for_real, module, name) if found is MISSING else found


def _is_exception_class(value: Any) -> bool:
    return is_subtype(type(value), type) and is_subtype(value, BaseException)


def exception_of(value: Any, role: str = "exceptions") -> BaseException:
    if is_subtype(type(value), BaseException):
        return value
    if not _is_exception_class(value):
        raise TypeError(f"{role} must derive from BaseException")
    error = value()
    if not is_subtype(type(error), BaseException):
        raise TypeError(f"calling {value!r} should have returned an instance of BaseException, not {type(error)!r}")
    return error


def exception_with_cause(value: Any, cause: Any) -> BaseException:
    error = exception_of(value)
    cause = None if cause is None else exception_of(cause, "exception causes")
    look_up(BaseException, "__cause__").__set__(error, cause)
    return error


def require_handled(error: BaseException | None) -> BaseException:
    if error is None:
        raise RuntimeError("No active exception to reraise")
    return error


def exception_matches(classes: Any, error: BaseException) -> bool:
    if _is_exception_class(classes):
        return is_subtype(type(error), classes)
    if not is_subtype(type(classes), tuple) or not all([_is_exception_class(cls) for cls in classes]):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return any([is_subtype(type(error), cls) for cls in classes])


def _enter_for_real(manager: Any) -> None:
    with manager:
        pass


def _bound(manager: Any, name: str) -> Any:
    method = look_up(type(manager), name)
    return call_failing(_enter_for_real, manager) if method is MISSING else bind(method, manager)


def bound_enter(manager: Any) -> Any:
    return _bound(manager, "__enter__")


def bound_exit(manager: Any) -> Any:
    return _bound(manager, "__exit__")


def enter_context(manager: Any) -> tuple[Any, Any]:
    enter, leave = bound_enter(manager), bound_exit(manager)
    return enter(), leave


def exit_context(leave: Any, error: BaseException) -> Any:
    return leave(type(error), error, look_up(BaseException, "__traceback__").__get__(error))


def match_sequence(subject: Any) -> bool:
    return has_flag(type(subject), _SEQUENCE_FLAG)


def match_mapping(subject: Any) -> bool:
    return has_flag(type(subject), _MAPPING_FLAG)


def match_keys(subject: Any, keys: tuple[Any, ...]) -> tuple[Any, ...] | None:
    values: list[Any] = []
    for key in keys:
        if key in keys[: len(values)]:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        value = subject.get(key, MISSING)
        if value is MISSING:
            return None
        values.append(value)
    return tuple(values)


def _match_for_real(cls: Any) -> None:
    match None:
        case cls():
            pass


def _positional_names(cls: type, count: int) -> tuple[Any, ...] | None:
    """The attributes that `count` positional patterns stand for, or None if one stands for the subject itself."""
    names = getattr(cls, "__match_args__", MISSING)
    if names is not MISSING and type(names) is not tuple:
        raise TypeError(f"{type_name(cls)}.__match_args__ must be a tuple (got {type_name(type(names))})")
    allowed = int(has_flag(cls, _MATCH_SELF_FLAG)) if names is MISSING else len(names)
    if count > allowed:
        plural = "" if allowed == 1 else "s"
        raise TypeError(f"{type_name(cls)}() accepts {allowed} positional sub-pattern{plural} ({count} given)")
    return None if names is MISSING else names[:count]


def match_class(subject: Any, cls: Any, keywords: tuple[str, ...], count: int) -> tuple[Any, ...] | None:
    if not is_subtype(type(cls), type):
        call_failing(_match_for_real, cls)
    if not isinstance(subject, cls):
        return None
    names = _positional_names(cls, count) if count else ()
    values = [subject] if names is None else []
    seen: list[str] = []
    for name in (names or ()) + keywords:
        if type(name) is not str:
            raise TypeError(f"__match_args__ elements must be strings (got {type_name(type(name))})")
        if name in seen:
            raise TypeError(f"{type_name(cls)}() got multiple sub-patterns for attribute {name!r}")
        seen.append(name)
        value = getattr(subject, name, MISSING)
        if value is MISSING:
            return None
        values.append(value)
    return tuple(values)


def delegate(value: Any, receiver: Any) -> tuple[bool, Any]:
    """One round of `yield from`: whether the receiver has finished, and what it returned or yielded."""
    if type(value) is tuple and len(value) == 3 and value[0] is THROWN:
        return _delegate_error(value[1], value[2], receiver)
    try:
        return False, next(receiver) if value is None else receiver.send(value)
    except StopIteration as stop:
        return True, _STOP_VALUE.__get__(stop)


def _delegate_error(error: BaseException, is_handling: bool, receiver: Any) -> tuple[bool, Any]:
    """What comes back takes its context from an `except` block of the delegating generator, but of no caller."""
    is_closing = is_subtype(type(error), GeneratorExit)
    method = getattr(receiver, "close" if is_closing else "throw", MISSING)
    try:
        if method is not MISSING:
            if not is_closing:
                return False, method(error)
            method()
    except BaseException as raised:
        if not is_closing and is_subtype(type(raised), StopIteration):
            return True, raised.value  # type: ignore[attr-defined]
        if not is_handling:
            raise
        error = raised
    if is_handling:
        raise error
    descriptor = look_up(BaseException, "__context__")
    context = descriptor.__get__(error)
    try:
        raise error
    finally:
        descriptor.__set__(error, context)


def generator_throw(generator: Any, error: Any, value: Any = None, traceback: Any = None, /) -> Any:
    if _is_exception_class(error):
        if is_subtype(type(value), error):
            error = value
        else:
            error = error() if value is None else error(*value) if type(value) is tuple else error(value)
    elif not is_subtype(type(error), BaseException):
        found = type_name(type(error))
        raise TypeError(f"exceptions must be classes or instances deriving from BaseException, not {found}")
    elif value is not None:
        raise TypeError("instance exception may not have a separate value")
    if traceback is not None:
        error = error.with_traceback(traceback)
    return resume(generator, error, True)


def generator_close(generator: Any, /) -> Any:
    try:
        resume(generator, GeneratorExit(), True)
    except GeneratorExit:
        return None
    except StopIteration as stop:
        return stop.value if _CLOSE_RETURNS else None
    raise RuntimeError("generator ignored GeneratorExit")
