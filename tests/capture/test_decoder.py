"""The decoder for this version of CPython, against `dis`."""

import argparse
import collections
import contextlib
import dataclasses
import difflib
import dis
import enum
import fractions
import functools
import inspect
import statistics
import sys
import textwrap
import types

import pytest
import test_expressions
import test_statements
import world

from reprise._core import capture

MODULES = [argparse, collections, contextlib, dataclasses, difflib, enum, fractions, functools, statistics, textwrap]
MODULES += [test_expressions, test_statements, world]

# These are decoded together with the instruction after them.
PREFIXES = {"EXTENDED_ARG", "PRECALL"}
# `dis` leaves out the value that a new generator is first sent, or counts a returned value in the caller.
CORRECTIONS = {
    "RETURN_GENERATOR": 1 if sys.version_info < (3, 13) else 0,
    "RETURN_VALUE": -1 if sys.version_info >= (3, 14) else 0,
}


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def decoding_of(code):
    cells = tuple(types.CellType() for _ in code.co_freevars)
    return capture.decoding(types.FunctionType(code, {}, closure=cells))


def effects_through(decoded, start, end):
    """The stack effect of each way through the internal instructions `start` to `end`, by whether it jumps away."""
    effects, paths = set(), [(start, 0)]
    while paths:
        index, effect = paths.pop()
        if index == end:
            effects.add((False, effect))
            continue
        _, own, target, falls_through = decoded[index]
        if target is not None and index < target <= end and decoded[index][3] and end - start > 2:
            paths.append((target, effect + own))
        elif target is not None:
            effects.add((True, effect + own))
        if falls_through or target is None:
            paths.append((index + 1, effect + own))
    return effects


def groups_of(code):
    group = []
    instructions = list(dis.get_instructions(code))
    for instruction, following in zip(instructions, [*instructions[1:], None], strict=True):
        group.append(instruction)
        if instruction.opname not in PREFIXES and not (following and following.opname == "CALL_KW"):
            yield group
            group = []


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_stack_effects_match_dis(module):
    checked = set()
    for code in code_objects(compile(inspect.getsource(module), "<source>", "exec")):
        decoded = decoding_of(code) if code.co_flags & inspect.CO_OPTIMIZED else None
        for group in groups_of(code) if decoded else ():
            own = [index for index, row in enumerate(decoded) if group[0].offset <= row[0] <= group[-1].offset]
            effects = effects_through(decoded, own[0], own[-1] + 1) if own else {(False, 0)}
            name = group[-1].opname
            for jumps, effect in effects:
                wanted = sum(dis.stack_effect(part.opcode, part.arg, jump=jumps) for part in group)
                assert effect == wanted + CORRECTIONS.get(name, 0), (code.co_qualname, name, jumps)
            checked.add(name)
    assert len(checked) > 25


def test_nearly_all_functions_are_decoded():
    codes = [
        code for module in MODULES for code in code_objects(compile(inspect.getsource(module), "<source>", "exec"))
    ]
    decoded = [decoding_of(code) is not None for code in codes if code.co_flags & inspect.CO_OPTIMIZED]
    assert sum(decoded) > 0.97 * len(decoded)
