"""jit, grad and vmap for ordinary Python, without changing what it does."""

import sys as _sys
import typing as _typing
from math import e, inf, nan, pi

from reprise import _core, _lazy, decorator, distributed, fft, linalg, random, tree
from reprise._arrays.protocols import from_dlpack
from reprise._arrays.selection import top_k
from reprise._arrays.standard import VERSIONS as _API_VERSIONS
from reprise._arrays.standard import __array_namespace_info__, can_cast, finfo, iinfo, isdtype
from reprise._batching import vmap
from reprise._capture.error import CaptureError
from reprise._checking import check_grads
from reprise._core import *  # noqa: F403
from reprise._define import define
from reprise._forward import jvp
from reprise._function import Function
from reprise._jacobians import hessian, hvp, jacfwd, jacobian, jacrev
from reprise._jit import explain, jit, opaque, static_code
from reprise._libraries import eigenvectors as _eigenvectors
from reprise._reverse import grad, value_and_grad, vjp
from reprise._steering import checkpoint, no_grad, stop_gradient
from reprise._watching.graph import Graph, graph
from reprise._watching.hooks import FunctionHook, PrintHook, TimerHook

if not getattr(_sys, "_is_gil_enabled", lambda: True)():  # Loading the engine turns it on, unless it is forced off.
    raise ImportError("Reprise needs the GIL, which PYTHON_GIL=0 or -X gil=0 has forced off. Run without that setting")

_eigenvectors.install()

if _typing.TYPE_CHECKING:
    from reprise import nn, optim
    from reprise._axis import Axis
    from reprise._export import export
    from reprise._program import Program
    from reprise._saving import load, save
else:
    __getattr__ = _lazy.import_name


def __dir__() -> list[str]:
    return sorted({*globals(), *_lazy.HOMES})


__version__ = "0.1.0"

__array_api_version__ = _API_VERSIONS[-1]

newaxis = None

__all__ = [
    "Axis",
    "CaptureError",
    "Function",
    "FunctionHook",
    "Graph",
    "PrintHook",
    "Program",
    "TimerHook",
    "__array_namespace_info__",
    "can_cast",
    "check_grads",
    "checkpoint",
    "decorator",
    "define",
    "distributed",
    "e",
    "explain",
    "export",
    "fft",
    "finfo",
    "from_dlpack",
    "grad",
    "graph",
    "hessian",
    "hvp",
    "iinfo",
    "inf",
    "isdtype",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "linalg",
    "load",
    "nan",
    "newaxis",
    "nn",
    "no_grad",
    "opaque",
    "optim",
    "pi",
    "random",
    "save",
    "static_code",
    "stop_gradient",
    "top_k",
    "tree",
    "value_and_grad",
    "vjp",
    "vmap",
]
__all__ += _core.__all__
