"""The parts of the report that run workloads on several systems."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import chart
import whole_programs
from classic_kernels import KERNELS, WITHOUT_GRADIENT
from limits import find_limits
from loops import LOOPS
from markdown import number, ratio, table
from run import Row, compare
from workloads import SIZES, WORKLOADS

Rows = dict[str, Row]  # By system.

COMPILERS = ("jax", "jax_scan", "torch_compile")
EAGER_PEERS = ("torch_eager", "autograd")
# These unroll the loop into thousands of operations.
SLOW_TO_COMPILE = {("ode", "jax"), ("ode", "torch_compile")}
SWEPT = ("gelu", "norm_softmax", "log_density", "ode", "mlp_small", "mlp_large", "lstm", "transformer", "convolution")
# These either are the usual size again, or need a hundred times the arithmetic of a workload that is large already.
UNSWEPT = {
    ("log_density", "float64"),
    ("ode", "float64"),
    ("ode", "width x 10"),
    ("mlp_large", "width x 10"),
    ("transformer", "width x 10"),
    ("convolution", "width x 10"),
}


@dataclass
class Runner:
    seconds: float
    limit: float
    left_out: set[str]  # Systems.
    patient: bool
    problems: list[str] = field(default_factory=list)  # Of Reprise's.

    def compare(self, systems: Iterable[str], workload: str, size: str = "usual", effort: float = 1) -> Rows:
        print(f"Running {workload}, {size}", file=sys.stderr, flush=True)
        skipped = self.left_out | {system for name, system in SLOW_TO_COMPILE if name == workload and not self.patient}
        rows = compare([s for s in systems if s not in skipped], workload, self.seconds * effort, self.limit, size)
        return self.noting_problems(rows, f"{workload} ({size})")

    def compare_program(self, name: str) -> Rows:
        print(f"Running {name}", file=sys.stderr, flush=True)
        systems = [system for system in ("plain", "port", "reprise") if system not in self.left_out]
        return self.noting_problems({s: whole_programs.measure_in_process(s, name, self.limit) for s in systems}, name)

    def noting_problems(self, rows: Rows, name: str) -> Rows:
        for system, row in rows.items():
            if "error" in row and system.startswith("reprise"):
                self.problems.append(f"{name} on {system}: {row['error']}")
        return rows


def figure_of(rows: Rows, system: str, figure: str) -> float | None:
    return rows[system][figure] if system in rows and "error" not in rows[system] else None


def speed_up(rows: Rows, ours: str, peers: Sequence[str], figure: str) -> tuple[float | None, str]:
    """Against the best peer that finished, and its name."""
    finished = [(value, peer) for peer in peers if (value := figure_of(rows, peer, figure))]
    own = figure_of(rows, ours, figure)
    return (min(finished)[0] / own, min(finished)[1]) if finished and own else (None, "")


def mean_speed_up(results: dict[str, Rows], ours: str, peers: Sequence[str], figure: str) -> float | None:
    ratios = [speed_up(rows, ours, peers, figure)[0] for rows in results.values()]
    return statistics.geometric_mean(ratios) if all(ratios) else None


def comparison(title: str, results: dict[str, Rows], ours: str, peers: Sequence[str], figure: str) -> str:
    def cell(rows: Rows, system: str) -> str:
        return number(figure_of(rows, system, figure)) if system in rows else ""

    lines = [
        [f"`{name}`", *(cell(rows, system) for system in (ours, *peers)), ratio(speed_up(rows, ours, peers, figure)[0])]
        for name, rows in results.items()
    ]
    lines.append(["Geometric mean", *[""] * (1 + len(peers)), ratio(mean_speed_up(results, ours, peers, figure))])
    return f"### {title}\n\n" + table(["Workload", ours, *peers, f"Best peer / {ours}"], lines)


def errors(results: dict[str, Rows]) -> list[str]:
    return [
        f"`{name}` on {system}: {row['error']}."
        for name, rows in results.items()
        for system, row in rows.items()
        if "error" in row
    ]


def shares_of_limits(results: dict[str, Rows]) -> str:
    limits, rates = find_limits()
    lines = []
    for name, rows in results.items():
        seconds, cause = limits[name]
        own = figure_of(rows, "reprise", "call_us")
        lines.append([f"`{name}`", cause, number(seconds * 1e6), f"{seconds * 1e6 / own:.0%}" if own else "none"])
    heads = ["Workload", "Limited by", "Limit (us)", "Reprise's share"]
    return f"### Each workload's limit\n\n{rates}\n\n{table(heads, lines)}"


def headline(results: dict[str, Rows]) -> str:
    def mean(ours: str, peers: Sequence[str], figure: str) -> str:
        return number(mean_speed_up(results, ours, peers, figure), "x")

    calls = {name: speed_up(rows, "reprise", COMPILERS, "call_us")[0] or 0 for name, rows in results.items()}
    closest = min(calls, key=calls.__getitem__)
    losses = ", ".join(f"`{name}`" for name, value in calls.items() if value < 1)
    return (
        f"- A replayed call is {mean('reprise', COMPILERS, 'call_us')} as fast as the better of JAX's and "
        f"`torch.compile`'s.\n  The closest is `{closest}`, at {number(calls[closest], 'x')}"
        f"{f'; a peer wins on {losses}' if losses else ''}.\n"
        f"- The first three calls, compiling included, are {mean('reprise', COMPILERS, 'warm_up_ms')} as fast.\n"
        f"- With no `jit`, it is {mean('reprise_eager', EAGER_PEERS, 'call_us')} as fast as the better of autograd "
        "and eager PyTorch."
    )


def programs_headline(results: dict[str, Rows]) -> str:
    def mean(peer: str, figure: str) -> str:
        return number(mean_speed_up(results, "reprise", (peer,), figure), "x")

    calls = {name: speed_up(rows, "reprise", ("port",), "call_us")[0] or 0 for name, rows in results.items()}
    furthest = min(calls, key=calls.__getitem__)
    return (
        f"- A call is {mean('port', 'call_us')} as fast as the port's, in geometric mean. The port wins on "
        f"{sum(value < 1 for value in calls.values())} of the {len(calls)},\n  most clearly on `{furthest}`, where "
        f"Reprise has {number(calls[furthest], 'x')} its speed.\n"
        f"- The first three calls, compiling included, are {mean('port', 'warm_up_ms')} as fast."
    )


def draw_chart(results: dict[str, Rows]) -> str:
    def bars(figure: str) -> chart.Bars:
        return {name: speed_up(rows, "reprise", ("port",), figure)[0] or 1 for name, rows in results.items()}

    per_call = dict(sorted(bars("call_us").items(), key=lambda bar: -bar[1]))
    return chart.draw({"Speed-up over the port, per call": per_call, "First three calls": bars("warm_up_ms")})


def describe_programs(results: dict[str, Rows]) -> str:
    def cells(rows: Rows, figure: str) -> list[str]:
        times = [number(figure_of(rows, system, figure)) for system in ("port", "reprise")]
        return [*times, ratio(speed_up(rows, "reprise", ("port",), figure)[0])]

    def mean(figure: str) -> list[str]:
        return ["", "", ratio(mean_speed_up(results, "reprise", ("port",), figure))]

    lines = [
        [f"`{name}`", rows["reprise"].get("want", ""), number(figure_of(rows, "plain", "call_us"))]
        + [cell for figure in ("call_us", "warm_up_ms") for cell in cells(rows, figure)]
        for name, rows in results.items()
    ]
    lines.append(["Geometric mean", "", "", *mean("call_us"), *mean("warm_up_ms")])
    heads = ["Program", "Wanted", "Plain value, us", "Port, us", "Reprise, us", "Speed-up"]
    heads += ["Port's first three, ms", "Reprise's, ms", "Speed-up"]
    return "\n\n".join([table(heads, lines), *errors(results)])


def run_workloads(runner: Runner, names: Iterable[str] = WORKLOADS) -> dict[str, Rows]:
    return {name: runner.compare(("reprise_eager", *COMPILERS, "reprise", *EAGER_PEERS), name) for name in names}


def describe_workloads(results: dict[str, Rows]) -> str:
    return "\n\n".join(
        [
            comparison("Microseconds per call", results, "reprise", COMPILERS, "call_us"),
            *errors(results),
            shares_of_limits(results),
            comparison("Milliseconds for the first three calls", results, "reprise", COMPILERS, "warm_up_ms"),
            comparison("Peak memory in MB", results, "reprise", COMPILERS, "peak_mb"),
            comparison("Microseconds per call, without `jit`", results, "reprise_eager", EAGER_PEERS, "call_us"),
        ]
    )


def sweep(runner: Runner, names: Iterable[str] = SWEPT) -> str:
    peers = ("jax", "jax_scan", "torch_eager")
    speeds, growth, notes = [], [], []
    sizes = [size for size in SIZES if size != "usual"]
    for name in names:
        systems = ("reprise", *(peers if name == "convolution" else peers[:2]))
        results = {size: runner.compare(systems, name, size, 0.4) for size in sizes if (name, size) not in UNSWEPT}
        notes += errors({f"{name}, {size}": rows for size, rows in results.items()})
        ratios = {size: ratio(speed_up(rows, "reprise", peers, "call_us")[0]) for size, rows in results.items()}
        costs = {
            size: " / ".join(number(figure_of(rows, "reprise", figure)) for figure in ("call_us", "peak_mb"))
            for size, rows in results.items()
        }
        speeds.append([f"`{name}`", *(ratios.get(size, "") for size in sizes)])
        growth.append([f"`{name}`", *(costs.get(size, "") for size in sizes)])
    heads = ["Workload", *sizes]
    return "\n\n".join(
        [
            f"### Speed-up per call\n\n{table(heads, speeds)}",
            f"### Reprise's microseconds per call / peak MB\n\n{table(heads, growth)}",
            *notes,
        ]
    )


def loops(runner: Runner, names: Iterable[str] = LOOPS) -> str:
    peers = ("numba", "numpy")
    results = {name: runner.compare(("reprise_numpy", *peers), name, effort=0.5) for name in names}
    return "\n\n".join(
        [
            comparison("Microseconds per call", results, "reprise_numpy", peers, "call_us"),
            comparison("Milliseconds for the first three calls", results, "reprise_numpy", peers, "warm_up_ms"),
            *errors(results),
        ]
    )


def kernels(runner: Runner, names: Iterable[str] = KERNELS) -> str:
    results = {name: runner.compare(("reprise_numpy", "numba"), name, effort=0.3) for name in names}
    lines, costs = [], []
    for name, rows in results.items():
        value, port = (figure_of(rows, system, "call_us") for system in ("reprise_numpy", "numba"))
        lines.append([f"`{name}`", number(port), number(value), ratio(port and value and port / value), "", ""])
        if name in WITHOUT_GRADIENT:
            continue
        both = figure_of(runner.compare(("reprise_gradient",), name, effort=0.3), "reprise_gradient", "call_us")
        costs += [both / value] if both and value else []
        lines[-1][-2:] = number(both), number(both and value and both / value)
    mean = ratio(mean_speed_up(results, "reprise_numpy", ("numba",), "call_us"))
    lines.append(["Geometric mean", "", "", mean, "", number(statistics.geometric_mean(costs) if costs else None)])
    heads = ["Kernel", "Numba, us", "Reprise, us", "Speed-up", "With its gradient, us", "In values"]
    return "\n\n".join([table(heads, lines), *errors(results)])
