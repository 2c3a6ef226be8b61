"""The names of the package that are imported when first used, which keeps `import reprise` quick."""

import importlib
import sys
from types import CodeType
from typing import Any

# The module that each one is, or is in.
HOMES = {
    "nn": "nn",
    "optim": "optim",
    "export": "_export",
    "Axis": "_axis",
    "Program": "_program",
    "load": "_saving",
    "save": "_saving",
}


def import_name(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'reprise' has no attribute {name!r}")
    module = importlib.import_module(f"reprise.{HOMES[name]}")
    return vars(sys.modules["reprise"]).setdefault(name, module if HOMES[name] == name else getattr(module, name))


def import_names_in(code: CodeType) -> None:
    """Capture calls this before it interprets code, since an import on the way would be a break."""
    for name in HOMES.keys() & {name.removeprefix("reprise.") for name in code.co_names}:
        import_name(name)
    if "fft" in code.co_names or "numpy.fft" in code.co_names:  # NumPy waits in the same way.
        importlib.import_module("numpy.fft")
