"""Lets a transform of NumPy code record and replay its calls without `jit`.

Such code has to run in the interpreter anyway, where a call costs a hundred plain ones.
"""

from __future__ import annotations

import functools
import os
from collections import OrderedDict
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from numpy import ndarray

from reprise._capture import rules
from reprise._core import Tensor, flatten_tree
from reprise._core import capture as _native
from reprise.decorator import Decorator, _Transform

_Body = TypeVar("_Body", bound=Callable[..., Any])

_MOST_SHARED = 32
_MOST_LAYERS = 16
_CROWDED = 16  # Recordings, which is half of what one place may have.

# Recordings hold no function, only its code. So they serve a transform or a closure that is made anew for each call.
_shared: OrderedDict[tuple[Any, ...], _native.Compiled] = OrderedDict()


def is_disabled() -> bool:
    return os.environ.get("REPRISE_DISABLE", "0") not in ("", "0")


def _new_recordings(body: Callable[..., Any]) -> _native.Compiled:
    recordings = _native.Compiled()
    recordings._reset(body, False, True, True)
    return recordings


def outline_of(f: Any) -> list[Any]:
    """What tells the layers of a callable from those of others, and keeps none of them alive."""
    layers: list[Any] = []
    while f is not None and len(layers) < _MOST_LAYERS:
        kind = type(f)
        layers.append(id(f.__code__ if kind is FunctionType else kind))
        if kind is MethodType:
            f = f.__func__
        elif kind is functools.partial:
            f = f.func
        else:
            f = vars(f).get("__wrapped__") if kind is FunctionType or issubclass(kind, Decorator) else None
    return layers


def _share(key: tuple[Any, ...], make: Callable[[], _native.Compiled]) -> _native.Compiled:
    recordings = _shared[key] = _shared.pop(key, None) or make()
    if len(_shared) > _MOST_SHARED:
        _shared.popitem(last=False)
    return recordings


def _shared_recordings(body: Callable[..., Any], f: Any) -> Callable[..., Any]:
    if not _native.has_decoder or is_disabled():
        return body
    return _share((body, *outline_of(f)), functools.partial(_new_recordings, body))


def recordings_for_copies(target: Callable[..., Any], strict: bool) -> _native.Compiled:
    """Those of the jitted functions that were unpickled with the same code as `target`."""
    from reprise._capture.received import reuse_code

    def make() -> _native.Compiled:
        recordings = _native.Compiled()
        recordings._reset(None, strict, True, False)
        return recordings

    reuse_code(target)
    return _share((strict, *outline_of(target)), make)


def _is_for_numpy(transformed: Any) -> bool:
    kind = type(transformed)
    if kind is ndarray or kind is float:
        return True
    return kind is not Tensor and Tensor not in map(type, flatten_tree(transformed, None)[0])


def _standing_for(body: _Body, call: Callable[..., Any]) -> _Body:
    """Inside the interpreter, `call` is simply `body`."""
    rules.rule(call, body=body)
    return cast("_Body", functools.wraps(body)(call))


def replaying(body: _Body) -> _Body:
    """For a transform that is called as `body(f, *transformed)`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if args and _native.may_replay_transform() and _is_for_numpy((args[1:], kwargs)):
            return _shared_recordings(body, args[0])(*args, **kwargs)
        return body(*args, **kwargs)

    return _standing_for(body, call)


class Replaying(_Transform):
    """A transform that is a layer. The `__call__` of each subclass is recorded."""

    __slots__ = ("_is_new", "_recordings")  # A layer over this one copies its `__dict__`.
    _is_new: bool
    _recordings: Callable[..., Any]

    def __init_subclass__(cls) -> None:
        if body := vars(cls).get("__call__"):

            def call(self: Replaying, /, *args: Any, **kwargs: Any) -> Any:
                if _native.may_replay_transform() and _is_for_numpy(self._select(args)):
                    return self._choose_recordings(body)(self, *args, **kwargs)
                return body(self, *args, **kwargs)

            cls.__call__ = _standing_for(body, call)  # type: ignore[method-assign]
        super().__init_subclass__()

    def _select(self, args: tuple[Any, ...]) -> Any:
        """The arguments that are transformed."""
        return args

    def _choose_recordings(self, body: Callable[..., Any]) -> Callable[..., Any]:
        """One that is called again gets recordings of its own if other closures have crowded the shared ones."""
        recordings = getattr(self, "_recordings", None)
        if recordings is None:
            self._is_new, self._recordings = True, _shared_recordings(body, self)
        elif self._is_new:
            self._is_new = False
            if isinstance(recordings, _native.Compiled) and recordings._counts()[1] > _CROWDED:
                self._recordings = _new_recordings(body)
        return self._recordings
