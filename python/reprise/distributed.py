"""Data parallelism over MPI. Start a script with `mpirun -n 2 python train.py`; without `mpirun` it runs alone.

Every rank must make the same collective calls, in the same order, on trees of the same shapes.
"""

from __future__ import annotations

import os
import sys
import zlib
from types import TracebackType
from typing import Any

import numpy as np

from reprise import _core
from reprise import tree as _tree
from reprise._core import Tensor
from reprise._function import Function
from reprise._jit import static_code

__all__ = ["all_reduce", "broadcast", "rank", "size"]

# Set in each process by Open MPI, by MPICH and Intel MPI, and by launchers that speak PMIx.
_LAUNCHER_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK")
_MPI_OPERATIONS = {"sum": "SUM", "mean": "SUM", "max": "MAX", "min": "MIN"}


class _World:
    """This process's place among the others. A size of 0 means that it has not been looked up yet."""

    def __init__(self) -> None:
        self.rank = self.size = 0
        self.mpi: Any = None
        self.communicator: Any = None


_world = _World()


def _end_all_ranks_on_error() -> None:
    """An uncaught exception would otherwise leave the other ranks waiting for ever."""
    from mpi4py.run import set_abort_status

    report = sys.excepthook

    def report_and_abort(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        report(kind, error, traceback)
        set_abort_status(1)

    sys.excepthook = report_and_abort


@static_code
def _connect() -> None:
    if "mpi4py.MPI" not in sys.modules and not any(name in os.environ for name in _LAUNCHER_VARIABLES):
        _world.size = 1
        return
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError(
            "this process was started by MPI, which needs mpi4py: pip install 'reprise-jit[mpi]'"
        ) from error
    launched = int(os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE") or 0)
    if launched > MPI.COMM_WORLD.size:
        raise RuntimeError(
            f"{launched} ranks were started, but mpi4py sees {MPI.COMM_WORLD.size}. It must use the same MPI as mpirun"
        )
    _world.mpi, _world.communicator = MPI, MPI.COMM_WORLD
    _world.rank, _world.size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    if _world.size > 1:
        _end_all_ranks_on_error()


def size() -> int:
    """Return the number of processes."""
    if _world.size == 0:
        _connect()
    return _world.size


def rank() -> int:
    """Return this process's number, from 0."""
    return _world.rank if size() > 1 else 0


@static_code
def _communicate(buffer: Tensor, operation: str, root: int, layout: str) -> None:
    mpi, communicator = _world.mpi, _world.communicator
    # Ranks that disagree would otherwise hang, or add up unrelated numbers.
    mark = zlib.crc32(f"{operation} {root} {layout}".encode("utf-8", "backslashreplace"))
    extremes = np.array([mark, -mark], np.int64)
    communicator.Allreduce(mpi.IN_PLACE, extremes, mpi.MAX)
    if extremes[0] != -extremes[1]:
        raise ValueError(
            f"the ranks disagree on a collective call. On rank {_world.rank} it is a {operation} of {layout[:300]}"
        )
    if operation == "broadcast":
        communicator.Bcast(np.asarray(buffer), root)
    else:
        communicator.Allreduce(mpi.IN_PLACE, np.asarray(buffer), getattr(mpi, _MPI_OPERATIONS[operation]))


class _Pack(Function):
    """Joins tensors into one new buffer. It has no derivative rules, since other ranks will write to the buffer."""

    def __init__(self, name: str) -> None:
        self.label = f"distributed.{name}"

    def forward(self, *leaves: Tensor) -> Tensor:
        return _core.concatenate([leaf.reshape(leaf.size) for leaf in leaves])


def _exchange(name: str, tree: Any, operation: str, root: int) -> Any:
    leaves, structure = _tree.flatten(tree)
    tensors = [_core.asarray(leaf) for leaf in leaves]
    paths = _tree.leaves(_tree.paths(tree))
    layout = "; ".join(
        [f"{path!r} {tensor.shape} {tensor.dtype.name}" for path, tensor in zip(paths, tensors, strict=True)]
    )
    groups: dict[str, list[int]] = {}
    for position, tensor in enumerate(tensors):
        if operation != "broadcast" and tensor.dtype.name == "bool":
            raise TypeError(f"{name}: the leaf at {paths[position]!r} holds bools. Convert it to integers first")
        groups.setdefault(tensor.dtype.name, []).append(position)
    for positions in groups.values():
        buffer = _Pack(name)(*[tensors[position] for position in positions])
        if size() > 1:
            _communicate(buffer, operation, root, layout)
        if operation == "mean":
            buffer = buffer / size()
        start = 0
        for position in positions:
            tensor = tensors[position]
            tensors[position] = buffer[start : start + tensor.size].reshape(tensor.shape).copy()
            start += tensor.size
    return _tree.unflatten(structure, tensors)


def broadcast(tree: Any, root: int = 0) -> Any:
    """Return the tree of rank `root`, as tensors, on every rank."""
    if not 0 <= root < size():
        raise ValueError(f"broadcast: root must be a rank from 0 to {size() - 1}, not {root}")
    return _exchange("broadcast", tree, "broadcast", root)


def all_reduce(tree: Any, op: str = "sum") -> Any:
    """Return the elementwise "sum", "mean", "max" or "min" of every rank's tree, as tensors, on every rank."""
    if op not in _MPI_OPERATIONS:
        raise ValueError(f"all_reduce: op must be one of {', '.join(_MPI_OPERATIONS)}, not {op!r}")
    return _exchange("all_reduce", tree, op, 0)
