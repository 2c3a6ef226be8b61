"""`Program`: an exported function, which runs without Python."""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from reprise import _core, _programs, _saving, tree
from reprise._axis import Axis
from reprise._saving import Path

_COMPUTED = -2  # Among the axes of an output.


class Port(NamedTuple):
    """An input or an output of a program. An extent that varies is its axis's name, or None if the call computes it."""

    path: str
    shape: tuple[int | str | None, ...]
    dtype: np.dtype[Any]


def _port(names: Mapping[int, str | None], path: str, shape: tuple[int, ...], dtype: Any, axes: Sequence[int]) -> Port:
    return Port(
        path, tuple([names.get(axis, n) for n, axis in zip(shape, axes, strict=True)]) if axes else shape, dtype
    )


def argument_tree(args: Sequence[Any], kwargs: Mapping[str, Any]) -> OrderedDict[int | str, Any]:
    """A call's arguments as one tree, by position and by name."""
    return OrderedDict([*enumerate(args), *kwargs.items()])


class Program:
    """A function with all its branches, loops and constants, compiled for arguments like its examples.

    Get one from `export` or `Program.load`, and call it like the function. Any number of threads may share it.
    """

    def __init__(self, native: Any) -> None:
        self._native = native
        self.name, axes, inputs, outputs, records, self._updated = _programs.describe(native)
        self.axes = tuple([Axis(*axis) for axis in axes])
        names = {_COMPUTED: None} | {position: axis.name for position, axis in enumerate(self.axes)}
        self.inputs = tuple([_port(names, *port) for port in inputs])
        self.outputs = tuple([_port(names, *port) for port in outputs])
        leaves = self.outputs[: len(outputs) - len(self._updated)]
        try:
            self._result = _saving.Template(json.loads(records), [port.path for port in leaves])
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"cannot load the program {self.name}: its result's tree is malformed: {error}") from None
        self._orders: dict[Any, list[int]] = {}

    @classmethod
    def load(cls, path: Path) -> Program:
        """Read and check a program, and compile it for this CPU. A cut, malformed or newer file is a ValueError."""
        return cls(_programs.load(path))

    def save(self, path: Path) -> None:
        """Write the program. Whatever happens, the file at `path` is either the old one or the whole new one."""
        _programs.save(self._native, path)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten(argument_tree(args, kwargs))
        order = self._orders.get(structure._outlines)
        if order is None:
            order = self._orders[structure._outlines] = self._order_of(structure)
        inputs = [leaves[position] for position in order]
        for position in self._updated:
            if not isinstance(inputs[position], (_core.Tensor, np.ndarray)):
                raise TypeError(f"{self.name} writes to the input {self.inputs[position].path!r}, so pass an array")
            try:
                inputs[position] = _core.asarray(inputs[position], copy=False)
            except ValueError:
                path = self.inputs[position].path
                raise ValueError(
                    f"{self.name} writes to the input {path!r}, so pass an aligned array in native byte order"
                ) from None
        return self._result.filled(_programs.run(self._native, inputs))

    def function_pointer(self, signature: str = "double (int, double *, void *)") -> Any:
        """Return the program as a C function, in a capsule that `scipy.LowLevelCallable` takes.

        Its inputs must be float64 and its result one float64. The C function's numbers are the inputs' elements in
        order: one for `"double (double, void *)"`, and any count for the default signature and for
        `"int (double *, intptr_t, double *, void *)"`. A call that fails warns and gives NaN or, with the last
        signature, raises.
        """
        return _programs.function_pointer(self._native, signature)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (_programs.to_bytes(self._native),)

    def __repr__(self) -> str:
        return f"<Program {self.name}: {len(self.inputs)} inputs, {len(self.outputs)} outputs>"

    def _order_of(self, structure: tree.Structure) -> list[int]:
        """The position of each input among the leaves of the arguments."""
        given = {name: position for position, name in enumerate(_saving.leaf_names(structure).values())}
        wanted = [port.path for port in self.inputs]
        problems = [f"missing: {path!r}" for path in wanted if path not in given]
        problems += [f"extra: {path!r}" for path in sorted(given.keys() - set(wanted))]
        if problems:
            raise TypeError("\n  ".join([f"the arguments of {self.name} are not like its examples:", *problems]))
        return [given[path] for path in wanted]


def _from_bytes(content: bytes) -> Program:
    return Program(_programs.from_bytes(content))
