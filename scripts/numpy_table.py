"""Rewrites the list at the end of docs/numpy.md from the NumPy table. It needs SciPy."""

import importlib
import pathlib
import textwrap

from reprise._capture import numpy as table
from reprise._capture.numpy.entries import LISTED

PAGE = pathlib.Path(__file__).parents[1] / "docs" / "numpy.md"
MARKER = "<!-- What follows is written by scripts/numpy_table.py. -->\n"


def listing() -> str:
    for library in ("numpy.fft", "numpy.polynomial", "scipy.linalg", "scipy.special"):
        importlib.import_module(library)
    table.extend()
    groups: dict[str, list[str]] = {}
    for name, (_, takes_arrays) in LISTED.items():
        owner, _, member = name.rpartition(".")
        title = f"`{owner or 'builtins'}`" + ("" if takes_arrays else ", from plain numbers only")
        groups.setdefault(title, []).append(member)
    paragraphs = [f"**{title}:** " + ", ".join(sorted(names)) for title, names in sorted(groups.items())]
    return "\n\n".join(textwrap.fill(text.replace("__", r"\_\_"), 120) for text in paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(MARKER)[0] + MARKER + "\n" + listing(), "utf-8")
