"""What `reprise inspect` tells of a checkpoint or a program, in words and as a picture."""

from __future__ import annotations

import dataclasses
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reprise import _programs, _saving, tree
from reprise._capture.picture import EXIT_COLOURS, draw_steps
from reprise._capture.report import Step, _count
from reprise._drawing import Drawing, attribute_list, quote
from reprise._program import Port, Program
from reprise.tree._structure import leaf_keys


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _digraph(lines: Iterator[str], layout: str) -> str:
    font = 'fontname="sans", fontsize=11'
    return "\n".join(["digraph {", f"  graph [{font}, {layout}];", f"  node [{font}];", *lines, "}", ""])


def _describe_leaf(leaf: Any) -> tuple[str, str]:
    if hasattr(leaf, "shape"):
        return str(leaf.dtype), str(tuple(leaf.shape))
    return type(leaf).__name__, textwrap.shorten(repr(leaf), 60)


@dataclasses.dataclass(frozen=True)
class _Checkpoint(Drawing):
    root: Any

    def __str__(self) -> str:
        items = tree.items(self.root)
        arrays = [leaf for _, leaf in items if hasattr(leaf, "shape")]
        elements = sum(math.prod(array.shape) for array in arrays)
        rows = [(_printable(path) or "(the root)", *_describe_leaf(leaf)) for path, leaf in items]
        return "\n".join([f"A checkpoint of {_count(len(arrays), 'array')} with {elements:,} elements", *_table(rows)])

    def to_dot(self) -> str:
        return _digraph(self._lines(), "rankdir=LR")

    def _lines(self) -> Iterator[str]:
        leaves, structure = tree.flatten(self.root)
        numbers: dict[tuple[Any, ...], int] = {(): 0}
        yield f"  n0 {attribute_list({'label': 'checkpoint', 'shape': 'oval'})};"
        for keys, leaf in zip(leaf_keys(structure), leaves, strict=True):
            for length in range(1, len(keys) + 1):
                if keys[:length] in numbers:
                    continue
                number = numbers[keys[:length]] = len(numbers)
                label = _printable(str(keys[length - 1]))
                if length == len(keys):
                    label += "\n" + " ".join(_describe_leaf(leaf))
                yield f"  n{number} {attribute_list({'label': label, 'shape': 'box'})};"
                yield f"  n{numbers[keys[: length - 1]]} -> n{number};"


class _Block(NamedTuple):
    steps: list[Step]
    branches: list[int]
    next: int
    failure: str


class _Listing(Drawing):
    def __init__(self, program: Program) -> None:
        self._program = program
        blocks, self._recordings = _programs.outline(program._native)
        self._blocks = [
            _Block([Step(*step) for step in steps], branches, following, _printable(failure))
            for steps, branches, following, failure in blocks
        ]

    def __str__(self) -> str:
        program = self._program
        steps = sum(len(block.steps) for block in self._blocks)
        lines = [
            f"A program, {_printable(program.name)}, of {_count(steps, 'step')} in {_count(len(self._blocks), 'block')}"
        ]
        if self._recordings > 1:
            lines[0] += f", in the first of {self._recordings} recordings"
        if program.axes:
            lines += ["Axes", *_table([(_printable(x.name), f"{x.least} to {x.most}") for x in program.axes])]
        for title, ports in (("Inputs", program.inputs), ("Outputs", program.outputs)):
            lines += [title, *_table([self._row(port) for port in ports])]
        if failures := dict.fromkeys(block.failure for block in self._blocks if block.failure):
            lines += ["Ways in which a call may fail", *[f"  {failure}" for failure in failures]]
        return "\n".join(lines)

    @staticmethod
    def _row(port: Port) -> tuple[str, str, str]:
        return _printable(port.path) or "(the result)", str(port.dtype), str(port.shape)

    def to_dot(self) -> str:
        return _digraph(self._lines(), "ranksep=0.4, compound=true, newrank=true")

    def _lines(self) -> Iterator[str]:
        for index, block in enumerate(self._blocks):
            name = f"b{index}"
            end = {"label": "", "shape": "point"}
            if block.next < 0:
                label, kind = (textwrap.fill(block.failure, 40), "raise") if block.failure else ("return", "return")
                end = {"label": label, "shape": "box", "style": "filled", "fillcolor": EXIT_COLOURS[kind]}
            yield f"  subgraph cluster_{name} {{"
            yield f'    label={quote(f"block {index}")}; labeljust=l; color="#888888";'
            yield f"    {name}_start [shape=point];"
            yield from draw_steps(name, block.steps)
            yield f"    {name}_end {attribute_list(end)};"
            yield "  }"
        for index, block in enumerate(self._blocks):
            if block.next >= 0:
                yield f"  b{index}_end -> b{block.next}_start;"
            yield from (f'  b{index}_end -> b{other}_start [style="dashed", label="else"];' for other in block.branches)


def inspect(path: str) -> Drawing:
    """What a file holds. Print it, or save it as a picture."""
    return _Listing(Program.load(path)) if _programs.is_program(path) else _Checkpoint(_saving.load(path))
