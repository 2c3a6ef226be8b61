"""Runs generated programs with and without `jit`, changing the state around them, and compares all that they do."""

import argparse
import contextlib
import dataclasses
import gc
import io
import itertools
import os
import resource
import sys
import warnings
from pathlib import Path

import gradient_programs
import length_programs
import nest_programs
import numpy_programs
import tensor_length_programs
import transform_programs
import warning_programs
from container_programs import ContainerWriter
from draw_programs import DrawWriter
from loop_programs import LoopWriter
from observe import describe, heard
from programs import Writer

import reprise as rp

os.environ.setdefault("REPRISE_VERIFY", "1")

CALLS = 10
WORLD = compile(Path(__file__).with_name("world.py").read_text(), "<world>", "exec")
CALL = compile("g(x, n, items, table, box, k, flag=flag, mode=mode)", "<call>", "eval")
NUMBERS = "G0, G1, GS, GL, GD, GSET, GQ, GO, GDD, GC, items, table, Base.shared, BOX.a, box.a, CELL.v"
AFTER_EACH_CALL = compile(f"repr(({NUMBERS}))", "<state>", "eval")
AT_THE_END = compile(f"{NUMBERS}, GT, x, BOX, box, BUMP, set_free", "<state>", "eval")


class Runaway(Exception):
    """A program whose data outgrows any use, in plain Python too."""


def _call(world):
    try:
        return eval(CALL, world)
    except MemoryError:
        raise
    except Exception as error:
        return error


def run(source, changes, wrap):
    """Return a description of all that the calls did, and the function that was called."""
    world = {"__name__": __name__}
    exec(WORLD, world)
    exec(compile(source, "<program>", "exec"), world)
    world["g"] = wrap(world["f"])
    rows, results = [], []
    for change in changes:
        with contextlib.suppress(LookupError):
            exec(change, world)
        with contextlib.redirect_stdout(io.StringIO()) as printed, heard("default") as listener:
            result = _call(world)
        # When an abandoned generator is closed depends on when it is freed, which `jit` may change.
        results.append((result, [entry for entry in world["LOG"] if type(entry) is not str or entry != "closed"]))
        rows.append((f"after call {len(rows)}", eval(AFTER_EACH_CALL, world), printed.getvalue(), listener.take()))
        world["LOG"].clear()
        if len(rows[-1][1]) > 10**6:
            raise MemoryError
    return rows + describe((results, eval(AT_THE_END, world))), world["g"]


def compare(source, changes):
    """Return the first difference or None, and the jitted function's stats."""
    try:
        wanted, _ = run(source, changes, lambda f: f)
    except MemoryError:
        raise Runaway from None
    seen, jitted = run(source, changes, rp.jit)
    differences = (f"wanted {want}, got {got}" for want, got in itertools.zip_longest(wanted, seen) if want != got)
    return next(differences, None), jitted.stats


def shrink(source, changes, compare):
    """Drop lines and changes for as long as a difference remains."""

    def differs(lines, steps):
        try:
            return compare("\n".join(lines), steps)[0] is not None
        except Exception:
            return False

    lines = source.split("\n")
    for size in (4, 3, 2, 1, 2, 1):
        for index in reversed(range(len(lines))):
            ends_a_loop = any("fuel" in line for line in lines[index : index + size])
            if lines[index : index + 1] and lines[index].startswith(" " * 8) and not ends_a_loop:
                shorter = lines[:index] + lines[index + size :]
                lines = shorter if differs(shorter, changes) else lines
    for index in reversed(range(len(changes))):
        fewer = changes[:index] + changes[index + 1 :]
        changes = fewer if differs(lines, fewer) else changes
    return "\n".join(lines), changes


# Each kind of program has its writer and its judge.
KINDS = {
    "python": (Writer, compare),
    "loops": (LoopWriter, compare),
    "containers": (ContainerWriter, compare),
    "draws": (DrawWriter, compare),
    "nests": (nest_programs.NestWriter, nest_programs.compare),
    "numpy": (numpy_programs.NumPyWriter, numpy_programs.compare),
    "gradients": (gradient_programs.GradientWriter, gradient_programs.compare),
    "lengths": (length_programs.LengthWriter, length_programs.compare),
    "whole-lengths": (length_programs.WholeTransformWriter, length_programs.compare),
    "tensor-lengths": (tensor_length_programs.TensorLengthWriter, tensor_length_programs.compare),
    "transforms": (transform_programs.TransformWriter, transform_programs.compare),
    "warnings": (warning_programs.WarningWriter, warning_programs.compare),
}


@dataclasses.dataclass
class Tally:
    repeated_calls: int = 0
    replays: int = 0
    runaways: int = 0
    differences: list = dataclasses.field(default_factory=list)


def fuzz(seeds, on_difference=None, kind="python"):
    tally, (writer_class, judge) = Tally(), KINDS[kind]
    collecting, hook = gc.isenabled(), sys.unraisablehook
    gc.disable()  # So that abandoned generators in cycles are closed between programs.
    sys.unraisablehook = lambda unraisable: None
    try:
        for seed in seeds:
            writer = writer_class(seed)
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
                source, changes = writer.program(), writer.changes(CALLS)
                try:
                    difference, stats = judge(source, changes)
                except Runaway:
                    tally.runaways += 1
                    continue
                if difference and on_difference:
                    source, changes = shrink(source, changes, judge)
                    difference = judge(source, changes)[0]
                gc.collect(0 if seed % 64 else 2)
            tally.repeated_calls += stats.calls - 1
            tally.replays += stats.replays
            if difference:
                tally.differences.append((seed, difference))
                if on_difference:
                    on_difference(seed, difference, source, changes)
    finally:
        sys.unraisablehook = hook
        if collecting:
            gc.enable()
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed; the others follow it")
    parser.add_argument("--kind", choices=KINDS, default="python")
    args = parser.parse_args()

    def show(seed, difference, source, changes):
        print(f"seed {seed}, {difference}", source, *changes, sep="\n", flush=True)

    resource.setrlimit(resource.RLIMIT_DATA, (2**31, resource.getrlimit(resource.RLIMIT_DATA)[1]))  # It ends a runaway.
    tally = fuzz(range(args.seed, args.seed + args.programs), show, args.kind)
    share = tally.replays / tally.repeated_calls
    compared = args.programs - tally.runaways
    print(f"{compared} programs, {len(tally.differences)} differ; {share:.0%} of repeated calls were replays")
    return (
        1
        if tally.differences
        or share <= {"lengths": 0.25, "whole-lengths": 0.25, "containers": 1 / 3}.get(args.kind, 0.5)
        else 0
    )


if __name__ == "__main__":
    sys.exit(main())
