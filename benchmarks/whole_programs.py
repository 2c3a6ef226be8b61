"""Times one of `programs/` as plain Python, under Reprise, or as its port in `ports/`.

A program's `make()` gives a function and its arguments, and `WANT` names what is asked of it. Values are held to plain
Python's, and derivatives to central differences.
"""

from __future__ import annotations

import importlib
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from run import Row, launch_settings, run_child
from systems import SYSTEMS, Function, identity

PROGRAMS = tuple(sorted(path.stem for path in Path(__file__).with_name("programs").glob("*.py")))
TOLERANCES = {"jit": 1e-6, "vmap": 1e-6, "grad": 2e-4, "jacobian": 2e-4, "hessian": 2e-3}
PORT_TOLERANCE = 1e-4  # It may use another solver.
# It has XLA compile small loops whole. A port runs with and without it, and its better time counts.
WHOLE_LOOPS = {"XLA_FLAGS": "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"}


def _flat(result: Any) -> np.ndarray:
    if isinstance(result, (tuple, list)):
        return np.concatenate([_flat(part) for part in result])
    return np.asarray(result, complex).ravel()


def _distance(seen: Any, right: Any) -> float:
    seen, right = _flat(seen), _flat(right)
    if seen.shape != right.shape:
        return np.inf
    differs = (seen != right) & ~(np.isnan(seen) & np.isnan(right))
    scale = np.abs(right[np.isfinite(right)]).max(initial=1e-300)
    return float(np.nan_to_num(np.abs(seen[differs] - right[differs]).max(initial=0) / scale, nan=np.inf))


def _error_of(want: str, result: Any, f: Function, x: Any, rest: list[Any]) -> float:
    if want == "jit":
        return _distance(result, f(x, *rest))
    if want == "vmap":
        return _distance(result, np.stack([f(row) for row in x]))

    def at(step: Any) -> np.ndarray:
        return np.asarray(f(x + step, *rest), float)

    ways = np.random.default_rng(0).normal(size=(4, *np.shape(x))) * (np.abs(x) + 0.01)
    if want == "hessian":
        bends = [[(at(h * d) - 2 * at(0) + at(-h * d)) / h**2 for d in ways] for h in (1e-3, 1e-4)]
        return min(_distance([d @ result @ d for d in ways], bend) for bend in bends)
    slopes = [np.tensordot(result[1] if want == "grad" else result, d, np.ndim(x)) for d in ways]
    error = min(_distance(slopes, [(at(h * d) - at(-h * d)) / (2 * h) for d in ways]) for h in (1e-4, 1e-5, 1e-6))
    return max(error, _distance(result[0], at(0))) if want == "grad" else error


def _prepare(system: str, program: Any, port: Any) -> tuple[Function, tuple, Function, Function]:
    """The function to time, its arguments, how to convert one, and how to wait for a result."""
    if port and port.SYSTEM == "jax":
        import jax

        array = SYSTEMS["jax"]().array
        return *port.make(), lambda a: array(a) if isinstance(a, np.ndarray) else a, jax.block_until_ready
    f, args = (port or program).make()
    if system == "plain" and program.WANT == "vmap":
        return (lambda xs: np.stack([f(x) for x in xs])), args, identity, identity
    if system != "reprise":
        return f, args, identity, identity
    import reprise as rp

    transforms = {"grad": rp.value_and_grad, "jacobian": rp.jacobian, "hessian": rp.hessian, "vmap": rp.vmap}
    return rp.jit(transforms.get(program.WANT, identity)(f)), args, identity, identity


def measure(system: str, name: str) -> Row:
    """The first argument moves a little on each call, as it does under an optimiser or a sampler."""
    program = importlib.import_module(f"programs.{name}")
    port = importlib.import_module(f"ports.{name}") if system == "port" else None
    run, (first, *rest), convert, wait = _prepare(system, program, port)
    converted, times = [convert(a) for a in rest], []
    while len(times) < (4 if system == "plain" else 6) or (
        system != "plain" and len(times) < 40 and sum(times[3:]) < 0.7
    ):
        x = first * (1 + 1e-4 * len(times)) if np.asarray(first).dtype.kind == "f" else first
        given = wait(convert(x))
        start = time.perf_counter()
        result = wait(run(given, *converted))
        times.append(time.perf_counter() - start)
    if system != "plain" and getattr(port, "SAME_VALUES", True):
        error = _error_of(program.WANT, result, program.make()[0], x, rest)
        if not error <= max(TOLERANCES[program.WANT], PORT_TOLERANCE if port else 0):
            return {"error": f"WRONG RESULT, off by {error:.1e}"}
    return {"warm_up_ms": 1e3 * sum(times[:3]), "call_us": 1e6 * statistics.median(times[3:]), "want": program.WANT}


def measure_in_process(system: str, name: str, limit: float) -> Row:
    python, env = launch_settings("port" if system == "port" else "reprise")
    settings = [{}]
    if system == "port" and 'SYSTEM = "jax"' in Path(__file__).with_name("ports").joinpath(f"{name}.py").read_text():
        env["OPENBLAS_NUM_THREADS"] = "1"
        settings.append(WHOLE_LOOPS)
    rows = [run_child([python, __file__, system, name], env | more, limit) for more in settings]
    return min(rows, key=lambda row: row.get("call_us", np.inf))


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
