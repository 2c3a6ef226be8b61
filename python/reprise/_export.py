"""`export`: turns a function and example arguments into a `Program`."""

from __future__ import annotations

import json
import os
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np

from reprise import _core, _programs, _saving, decorator, tree
from reprise._axis import Axis, Marked
from reprise._capture.error import CaptureError
from reprise._core import Tensor
from reprise._jit import why_no_capture
from reprise._program import Program, argument_tree

if TYPE_CHECKING:
    from reprise._capture import findings

_NUMBERS = (bool, int, float, complex)

_MOST_AXES = 8
_FIXED = -1  # Among the axes of an input.

_Cause = tuple[Any, str, Any]  # A location, a reason and perhaps an interruption.


def _only_element(array: Any) -> Any:
    return array[()]


def _as_number(array: Tensor) -> Any:
    return array.item()


def _unchanged(array: Any) -> Any:
    return array


def _as_input(path: str, leaf: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The array that stands for an argument's leaf, and how to get such a leaf back from it."""
    if isinstance(leaf, Tensor):
        return _core.copy(_core.stop_gradient(leaf)), _unchanged
    if type(leaf) is np.ndarray:
        return np.array(leaf, order="C"), _unchanged
    if isinstance(leaf, np.generic):
        return np.array(leaf), _only_element
    if type(leaf) in _NUMBERS:
        return _core.array(leaf), _as_number
    raise TypeError(
        f"export: the argument at {path!r} is a {type(leaf).__name__}, but a program's inputs are arrays and numbers. "
        "Fix it in advance, with functools.partial or a lambda"
    )


def _axes_in(paths: Sequence[str], leaves: Sequence[Any]) -> dict[Axis, int]:
    """Each axis that is marked, with its length in the examples."""
    found: dict[str, tuple[Axis, int, str]] = {}
    for path, leaf in zip(paths, leaves, strict=True):
        for position, axis in sorted(leaf.axes.items()) if isinstance(leaf, Marked) else ():
            length = leaf.array.shape[position]
            first, known, where = found.setdefault(axis.name, (axis, length, path))
            if axis != first:
                raise ValueError(f"export: two axes are named {axis.name!r}: {first} and {axis}. Rename one")
            if length != known:
                raise ValueError(f"export: the axis {axis.name!r} is {known} at {where!r}, but {length} at {path!r}")
            if not axis.least <= length <= axis.most:
                raise ValueError(f"export: the example at {path!r} has length {length}, which is outside {axis}")
    if len(found) > _MOST_AXES:
        raise ValueError(f"export: a program has up to {_MOST_AXES} axes, but the examples have {len(found)}")
    return {axis: length for axis, length, _ in found.values()}


def _resized(array: Any, axes: tuple[int, ...], lengths: Sequence[int]) -> Any:
    """A row-major copy, which is cut or repeated along each axis."""
    for position, axis in enumerate(axes):
        if axis != _FIXED:
            array = array[(*[slice(None)] * position, np.arange(lengths[axis]) % array.shape[position])]
    return array.copy()


def _storable(leaf: Any) -> Any:
    return np.complex128(leaf) if type(leaf) is complex else leaf


def _describe(leaf: Any) -> str:
    return f"{leaf.dtype} of shape {tuple(leaf.shape)}" if hasattr(leaf, "dtype") else type(leaf).__name__


class _Export:
    """The Python half of one export. The native half calls `entry` on `fresh_inputs()` for each path."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        leaves, structure = tree.flatten([*args, *kwargs.values()])
        count, keywords = len(args), tuple(kwargs)
        self.name = str(getattr(f, "__name__", type(f).__name__))
        names = _saving.leaf_names(tree.structure(argument_tree(args, kwargs)))
        if shared := _saving.shared_paths(list(names)):
            raise ValueError(f"export: inputs are known by their paths, and several have {shared[0]!r}. Rename a key")
        self.paths = list(names.values())
        axes = _axes_in(self.paths, leaves)
        self.axes, self.example_lengths = list(axes), tuple(axes.values())
        self.input_axes = [self._axes_of(leaf) for leaf in leaves]
        arrays = [leaf.array if isinstance(leaf, Marked) else leaf for leaf in leaves]
        pairs = [_as_input(path, leaf) for path, leaf in zip(self.paths, arrays, strict=True)]
        self.examples = [array for array, _ in pairs]
        # These are of the latest recording. If it is to serve any length, `bounds` has the most for each of `lengths`.
        self.lengths = self.example_lengths
        self.bounds: list[tuple[int, int]] = []
        self.rigid_call = ""
        self.result: Any = None
        self.has_result = False
        self.doubts: list[str] = []
        self._structure = structure
        self._code: CodeType | None = getattr(decorator.unwrap(f)[1], "__code__", None)
        readers = tuple([reader for _, reader in pairs])

        def entry(*inputs: Any) -> tuple[Any, ...]:
            given = [readers[position](array) for position, array in enumerate(inputs)]
            arguments = tree.unflatten(structure, given)
            result = f(*arguments[:count], **{name: arguments[count + at] for at, name in enumerate(keywords)})
            return [_dense_copy(leaf) for leaf in tree.leaves(result)], result, given, arguments

        self.entry = entry

    def _axes_of(self, leaf: Any) -> tuple[int, ...]:
        if not isinstance(leaf, Marked):
            return ()
        return tuple([self.axes.index(leaf.axes[k]) if k in leaf.axes else _FIXED for k in range(leaf.array.ndim)])

    def record(self, lengths: tuple[int, ...], stretches: bool = False) -> Any:
        """A draft with every path at these lengths."""
        self.lengths, self.has_result = lengths, False
        self.bounds = [(n, axis.most) for n, axis in zip(lengths, self.axes, strict=True) if stretches]
        draft, is_complete, rigid_call = _programs.export(self)
        self.rigid_call = self._place(rigid_call) if rigid_call else ""
        if not is_complete:
            self.doubts.append("it has too many to record them all")
        return draft

    def inputs_at(self, lengths: Sequence[int]) -> list[Any]:
        return [_resized(array, axes, lengths) for array, axes in zip(self.examples, self.input_axes, strict=True)]

    def fresh_inputs(self) -> list[Any]:
        return self.inputs_at(self.lengths)

    def raises_at(self, lengths: Sequence[int]) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                self.entry(*self.inputs_at(lengths))
        except Exception:
            return True
        return False

    def describe(self, lengths: Sequence[int]) -> str:
        return " and ".join([f"{axis.name} = {length}" for axis, length in zip(self.axes, lengths, strict=True)])

    def see_result(self, returned: tuple[Any, ...]) -> None:
        _, result, given, arguments = returned
        left, structure = tree.flatten(arguments)
        if structure != self._structure or any(a is not b for a, b in zip(given, left, strict=True)):
            raise self.refusal(None, "it changes a container among its arguments", "return the new values instead")
        self.result = self._merged(result) if self.has_result else result
        self.has_result = True

    def _merged(self, result: Any) -> Any:
        """A result of the types that hold both this one and the earlier ones."""
        if tree.structure(result) != tree.structure(self.result):
            shapes = f"{tree.structure(self.result)} on one path and {tree.structure(result)} on another"
            raise self.refusal(None, f"it returns {shapes}", "return one kind of tree on every path")
        return tree.map(self._merged_leaf, self.result, result)

    def _merged_leaf(self, first: Any, second: Any) -> Any:
        if type(first) in _NUMBERS and type(second) in _NUMBERS:
            return max(first, second, key=lambda number: _NUMBERS.index(type(number)))
        array, other = (second, first) if type(first) in _NUMBERS else (first, second)
        dtype = np.result_type(array.dtype, other) if type(other) in _NUMBERS else other.dtype
        is_alike = array.ndim == np.ndim(other) if self.bounds else array.shape == np.shape(other)
        if dtype != array.dtype or not is_alike:
            found = f"{_describe(first)} on one path and {_describe(second)} on another"
            raise self.refusal(None, f"it returns {found}", "give every path the same shapes and dtypes")
        return array

    def outputs(self) -> tuple[str, list[tuple[str, tuple[int, ...], Any]]]:
        """The result's records, and the path, shape and dtype of each of its leaves."""
        if not self.has_result:
            raise self.refusal(None, "no path through it was seen to return")
        records, tensors = _saving.encode(tree.map(_storable, self.result))
        names = _saving.leaf_names(tree.structure(self.result)).values()
        return json.dumps(records), [(name, tensors[name].shape, tensors[name].dtype) for name in names]

    def refusal(self, location: Any, reason: str, remedy: str = "") -> CaptureError:
        return CaptureError(f"cannot export {self.name}: {self._finding(location, reason, remedy)}")

    def refusal_for(self, cause: _Cause) -> CaptureError:
        return self.refusal(cause[0], *self._worded(cause))

    def failure(self, location: Any, dead_ends: list[tuple[_Cause, bool, Any]], reasons: list[str]) -> str:
        """What a program says if no recording applies from here. An exception's message is of one call, so not that."""
        causes = []
        for cause, raises, error in dead_ends:
            place = self._place(_raised_at(error) if error else cause[0])
            if raises:
                causes.append(f"it raises {type(error).__name__ if error else 'an exception'} at {place}")
            else:
                causes.append(f"at {place} {self._worded(cause)[0]}")
                self.doubts.append(causes[-1])
        for reason in reasons:
            causes.append(f"after {self._place(location)} a program cannot follow it, since {reason}")
            self.doubts.append(causes[-1])
        causes.append(f"after {self._place(location)} an operation fails, or it takes a path that was not recorded")
        return "; or ".join(dict.fromkeys(causes)).encode("utf-8", "backslashreplace").decode()

    def _worded(self, cause: _Cause) -> tuple[str, str]:
        _, reason, interruption = cause
        if interruption is None:
            return reason, ""
        from reprise._capture import findings

        found = findings.of_interruption(interruption, self._code)
        return f"{found.reason}, so {reason}" if reason else found.reason, "take that out of the exported function"

    def _finding(self, location: Any, reason: str, remedy: str = "") -> findings.Finding:
        is_users = location is not None and location[0] is not None and location[0].co_filename != __file__
        from reprise._capture import findings

        return findings.finding_at(location if is_users else (None, 0), self._code, reason, remedy)

    def _place(self, location: Any) -> str:
        found = self._finding(location, "")
        return f"{os.path.basename(found.file)}:{found.line}"


def _raised_at(error: BaseException) -> tuple[CodeType, int] | None:
    """The innermost line that is not Reprise's."""
    lines = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = os.path.dirname(__file__) + os.sep
    return next((line for line in reversed(lines) if not line[0].co_filename.startswith(own)), None)


def _dense_copy(leaf: Any) -> Any:
    if type(leaf) is np.ndarray and leaf.ndim > 0:  # NumPy's own copy takes any length.
        return leaf.copy()
    if isinstance(leaf, np.generic):  # An operation might take an integer for a setting, and so would fix its value.
        leaf = np.asarray(leaf)
    if isinstance(leaf, (Tensor, np.ndarray, *_NUMBERS)):
        return _core.copy(leaf)
    raise TypeError(f"export: a program's results are arrays and numbers, and one is a {type(leaf).__name__}")


def export(f: Callable[..., Any], /, *example_args: Any, **example_kwargs: Any) -> Program:
    """Return `f` as a `Program`, which can be saved and run without Python.

    Each array and number in the arguments is an input, with the example's shape and dtype, but for the extents that
    `Axis.of` has marked. All else that `f` reads is a constant. `f` is called several times on copies of the examples,
    to see both sides of each branch. A break or a side effect on any path is a `CaptureError` that names the line.
    """
    job = _Export(f, example_args, example_kwargs)
    if not _core.capture.has_decoder:
        raise job.refusal(None, why_no_capture())
    if job.axes:
        from reprise._export_axes import record_for_axes

        native = record_for_axes(job)
    else:
        native = _programs.compile(job.record(()))
    try:
        _programs.run(native, job.inputs_at(job.example_lengths))
    except RuntimeError as error:
        raise CaptureError(f"cannot export {error}") from None
    for doubt in dict.fromkeys(job.doubts):
        warnings.warn(f"export: {job.name} will raise on some paths: {doubt}", RuntimeWarning, stacklevel=2)
    return Program(native)
