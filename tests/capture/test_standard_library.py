"""Pure-Python library code, run through the interpreter."""

import contextlib
import dataclasses
import difflib
import heapq
import io
import statistics
import textwrap
from fractions import Fraction

import pytest
from harness import same_as_python

import reprise as rp

WORDS = "it runs a function once, records it, and replays it as a fused static schedule".split()


def use_fractions(n):
    total = sum(Fraction(k, n + k) for k in range(1, 6))
    return [
        str(value) for value in (total, total**2 - 1, total.limit_denominator(10), Fraction("3/7") / n, round(total))
    ]


def use_statistics(n):
    data = [1.5, n, 2.25, 8.0, n * 3, 1.5]
    measures = statistics.mean, statistics.median, statistics.mode, statistics.stdev, statistics.quantiles
    return [measure(data) for measure in measures], statistics.NormalDist(n, 2).cdf(1.0)


def use_difflib(n):
    changed = WORDS[:n] + ["then"] + WORDS[n + 2 :]
    matcher = difflib.SequenceMatcher(None, WORDS, changed)
    diffs = list(difflib.unified_diff(WORDS, changed)), list(difflib.ndiff(WORDS[:5], changed[:5]))
    return matcher.ratio(), matcher.get_opcodes(), diffs, difflib.get_close_matches("replay", WORDS)


def use_textwrap(n):
    text = " ".join(WORDS)
    return (
        textwrap.fill(text, 10 + n),
        textwrap.shorten(text, 9 * n),
        textwrap.dedent(textwrap.indent("a\n b", " " * n)),
    )


def use_heapq(n):
    heap = [(len(word) % n, word) for word in WORDS]
    heapq.heapify(heap)
    merged = list(heapq.merge([1, n, 9], [0, 4], key=abs))
    return [heapq.heappop(heap) for _ in range(3)], merged, heapq.nlargest(n, WORDS, key=len), heapq.nsmallest(2, WORDS)


def use_dataclasses(n):
    made = dataclasses.make_dataclass("Made", ["a", ("b", list, dataclasses.field(default_factory=list))], order=True)
    value = dataclasses.replace(made(1), a=n)
    return dataclasses.asdict(value), dataclasses.astuple(value), value < made(3), repr(value)


def use_contextlib(n):
    log = []

    @contextlib.contextmanager
    def section(name):
        try:
            yield name
        except KeyError:
            log.append(name)

    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.ExitStack() as stack:
        print([stack.enter_context(section(k)) for k in range(n)])
        raise KeyError
    return log, text.getvalue()


USES = [use_fractions, use_statistics, use_difflib, use_textwrap, use_heapq, use_dataclasses, use_contextlib]


@pytest.mark.parametrize("use", USES, ids=lambda use: use.__name__[4:])
def test_results_are_cpythons(use):
    def scenario(jit):
        function = jit(use)
        return [function(n) for n in (2, 2, 2, 3, 5, 2)]

    (function,) = same_as_python(scenario, strict=False)
    library = use.__name__[4:] + "."
    assert function.stats.recordings > 0
    assert not any(
        f"calls {library}" in found.reason for found in rp.explain(function).breaks if library != "dataclasses."
    )
