"""The `reprise` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from reprise import __version__, _demo, _drawing


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above zero, not {text!r}")
    return int(text)


def _picture(path: str) -> str:
    try:
        _drawing.format_of(path)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="reprise", description="jit, grad and vmap for ordinary Python.")
    parser.add_argument("--version", action="version", version=f"reprise {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "train a small character-level language model"
    demo = commands.add_parser("demo", help=summary, description=summary.capitalize() + ".")
    demo.add_argument("file", nargs="?", metavar="FILE", help="text to learn (default: Python's own documentation)")
    demo.add_argument("--steps", type=_positive, metavar="N", help="training steps (default: to suit the text)")
    demo.add_argument("--graph", type=_picture, metavar="FILE", help="draw the step as .svg, .png, .pdf or .dot")
    demo.add_argument("--save", metavar="FILE", help="write a checkpoint every second, and at the end")
    demo.add_argument("--resume", metavar="FILE", help="carry on from a checkpoint of a run on the same text")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # The sample may hold characters that the terminal lacks.
    try:
        _demo.run(options.file, options.steps, options.graph, options.save, options.resume)
    except _demo.DemoError as error:
        print(f"reprise: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
