"""`rp.explain`, `CaptureError` and `rp.opaque`."""

import json
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import repeat, vector

import reprise as rp


def noisy(x):
    print("inside")
    return x


def step(x, scale):
    y = noisy(rp.tanh(x) * scale)
    return (y * y).sum()


PRINT_LINE = noisy.__code__.co_firstlineno + 1


def test_it_lists_regions_breaks_rerecordings_and_steps():
    f = rp.jit(step)
    repeat(f, vector(), 2.0)
    f(vector(), 3.0)
    f(vector(1, 2), 3.0)
    explanation = rp.explain(f)
    (found,) = explanation.breaks
    assert (found.file, found.line, found.function) == (__file__, PRINT_LINE, "noisy")
    assert "print" in found.reason and "static_code" in found.remedy
    first = explanation.regions[0]
    assert (first.exit, first.runs, first.steps[0].operations) == ("break", 4, ("tanh", "multiply"))
    assert explanation.regions[first.successors[0]].exit == "return"
    changes = [(change.line, change.reason) for change in explanation.rerecordings]
    assert changes[0] == (step.__code__.co_firstlineno + 1, "argument 2 changed from 2.0 to 3.0")
    assert "(3,) to (2,)" in changes[1][1]
    assert [finding.name for finding in (found, *explanation.rerecordings[:2])] == [
        "unknown_call",
        "value_changed",
        "shape_changed",
    ]
    text = str(explanation)
    assert "6 calls, 3 recordings, 3 replays, 6 breaks" in text and 'print("inside")' in text and "Remedy" in text


def test_it_sees_through_other_decorators_and_refuses_plain_functions():
    f = rp.grad(rp.jit(step))
    assert "not been called" in str(rp.explain(f))
    with pytest.raises(TypeError, match="not jitted"):
        rp.explain(step)


def test_strict_raises_at_the_first_break_on_every_call(capsys):
    f = rp.jit(step, strict=True)
    for _ in range(3):
        with pytest.raises(
            rp.CaptureError, match=rf"(?s)test_explain.py:{PRINT_LINE} in noisy: it calls print.*Remedy"
        ):
            f(vector(), 2.0)
    assert capsys.readouterr().out == ""


def test_strict_cannot_be_silenced_and_lets_cleanup_run():
    log = []

    @rp.jit(strict=True)
    def f():
        try:
            print()
        except Exception:
            log.append("caught")

    with pytest.raises(rp.CaptureError):
        f()
    assert log == ["caught"]


def test_an_opaque_function_really_runs():
    calls = []

    @rp.opaque
    def hidden(x):
        calls.append(x)
        return x * 2

    f = rp.jit(lambda x: hidden(x) + 1)
    assert repeat(f, 1) == [3] * 4 and calls == [1] * 4 and f.stats == (4, 1, 3, 4)
    assert "hidden is marked with rp.opaque" in rp.explain(f).breaks[0].reason


def test_the_picture_has_a_cluster_per_step_and_marks_the_break(tmp_path):
    scope = {}
    exec(compile("def f(x): return print(x * 2) or x.sum()", 'a "b"\\é.py', "exec"), scope)
    f = rp.jit(scope["f"])
    repeat(f, vector())
    explanation = rp.explain(f)
    graph = json.loads(
        subprocess.run(["dot", "-Tjson"], input=explanation.to_dot().encode(), capture_output=True).stdout
    )
    clusters = [item["name"] for item in graph["objects"] if item["name"].startswith("cluster")]
    assert len(clusters) == 2 + sum(len(region.steps) for region in explanation.regions) == 4
    (marked,) = [item for item in graph["objects"] if item.get("shape") == "octagon"]
    assert marked["label"].startswith('break at a "b"')
    explanation.save(tmp_path / "schedule.svg")
    assert "multiply" in (tmp_path / "schedule.svg").read_text()


def test_it_begins_with_the_native_share_and_the_line_that_holds_the_rest():
    def waits(x):
        y = np.tanh(x)
        time.sleep(0.02)
        return y.sum()

    f = rp.jit(waits)
    repeat(f, np.ones(3))
    explanation = rp.explain(f)
    worst = explanation.costs[0]
    assert (worst.name, worst.source) == ("unknown_call", "time.sleep(0.02)") and explanation.seconds >= 0.08
    assert explanation.native_share + sum(cost.share for cost in explanation.costs) == pytest.approx(1)
    first, *rest = str(explanation).splitlines()
    assert first.endswith("ran as native code") and len(rest) < 10 and "Region 0" not in str(explanation)
    assert "Region 0" in explanation.details()


def test_a_loop_that_does_not_link_is_one_line_with_its_reason():
    def forms(x):
        for k in range(3000):
            x = x + {"a": 1.0}.get(str(k), 0.5)
        return x

    def clean(x):
        for _ in range(3000):
            x = x + 0.5
        return x

    slow, quick = rp.jit(forms), rp.jit(clean)
    assert slow(np.zeros(2)).tolist() == quick(np.zeros(2)).tolist()
    assert rp.explain(quick).native_share == 1 and not rp.explain(quick).costs
    explanation = rp.explain(slow)
    assert explanation.native_share < 1 and explanation.costs[0].remedy
    assert explanation.costs[0].line - forms.__code__.co_firstlineno in (1, 2)


def test_a_notebook_gets_a_table_with_the_source_escaped():
    f = rp.jit(lambda x: time.sleep(0.01) or ("<b>&" and x))
    repeat(f, 1)
    page = ElementTree.fromstring(rp.explain(f)._repr_html_().replace("<br>", "<br/>"))
    assert '"<b>&" and x' in page.find("table//code").text and page.find(".//b") is None
    assert "<lambda>" in page.find("p/strong").text


@pytest.mark.parametrize("xp", [np, rp])
@pytest.mark.parametrize(
    ("data", "scale", "line"),
    [(np.ones((4, 3)), 2.0, 1), (np.ones((4, 3), "f"), np.sqrt(2), 2), (np.ones((4, 3), "f"), 2.0, None)],
)
def test_it_gives_the_first_line_at_which_float64_widens_float32(xp, data, scale, line):
    def loss(w, x, scale):
        hidden = xp.tanh(x @ w)
        hidden = hidden / scale
        return (hidden @ w).astype(xp.float64).sum()

    for f in (rp.jit(loss), rp.jit(rp.grad(loss))):
        for k in range(1, 5):
            f(xp.ones((3, 3), xp.float32), data, scale * k)
        lines = [note.line - loss.__code__.co_firstlineno for note in rp.explain(f).notes if note.name == "widened"]
        assert f.stats.replays > 0 and lines == ([line] if line else [])
        assert ("astype(np.float32)" in repr(rp.explain(f))) == bool(line)
