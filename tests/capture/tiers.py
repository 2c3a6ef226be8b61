"""Runs generated programs under `jit` as native code and in the portable tier, and compares their bits."""

import argparse
import contextlib
import gc
import io
import os
import sys
import warnings
from unittest import mock

import fuzz
import gradient_programs
import nest_programs
import numpy as np
import numpy_programs
import observe
import warning_programs

import reprise as rp


def _python(source, changes):
    with mock.patch.object(observe, "DIGITS", 17):
        return fuzz.run(source, changes, rp.jit)


def _arrays(module):
    def run(source, changes):
        rows, jitted = module._run(source, changes, rp.jit)
        return [values for _, _, values in rows], jitted

    return run


def _numpy(source, changes):
    rows, jitted = numpy_programs._effects(source, rp.jit, len(changes))
    return [repr(values.tolist()) for _, values in rows], jitted


def _gradients(source, changes):
    jitted, point = rp.jit(rp.grad(gradient_programs._load(source, np.nan))), np.sin(np.arange(1.0, 9))
    return [repr(jitted(point, trips).tolist()) for trips in gradient_programs.TRIPS], jitted


# Each gives rows of text, in which all that a float can differ by shows but a NaN's sign and payload.
KINDS = {
    "loops": _python,
    "nests": _arrays(nest_programs),
    "warnings": _arrays(warning_programs),
    "numpy": _numpy,
    "draws": _python,
    "gradients": _gradients,
    "containers": _python,
}


def compare(seed):
    """Return the first difference or None, and whether a loop ran natively. The kinds take turns."""
    kind = list(KINDS)[seed % len(KINDS)]
    writer = fuzz.KINDS[kind][0](seed)
    source, changes = writer.program(), writer.changes(fuzz.CALLS)
    runs = []
    for native in "01":
        with mock.patch.dict(os.environ, REPRISE_NATIVE=native), contextlib.redirect_stdout(io.StringIO()):
            rows, jitted = KINDS[kind](source, changes)
        runs.append((rows, any(loop.native for loop in rp.explain(jitted).loops)))
    (portable, was_native), (rows, is_native) = runs
    assert not was_native
    pairs = zip(portable, rows, strict=True)
    return next((f"{kind}, seed {seed}: {a} became {b}\n{source}" for a, b in pairs if a != b), None), is_native


def compare_all(seeds):
    """Return the differences, and the number of programs that had a native loop."""
    differences, natives = [], 0
    gc.disable()  # So that abandoned generators in cycles are closed between programs.
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            mock.patch.object(sys, "unraisablehook", lambda unraisable: None),
        ):
            for seed in seeds:
                difference, is_native = compare(seed)
                differences += [difference] if difference else []
                natives += is_native
                gc.collect(0 if seed % 64 else 2)
    finally:
        gc.enable()
    return differences, natives


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed; the others follow it")
    args = parser.parse_args()
    differences, natives = compare_all(range(args.seed, args.seed + args.programs))
    print(*differences, f"{args.programs} programs, {len(differences)} differ; {natives} had a native loop", sep="\n")
    return 1 if differences or natives < args.programs / 3 else 0


if __name__ == "__main__":
    sys.exit(main())
