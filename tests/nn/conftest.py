"""Runs a scenario as plain Python, and again under `jit(strict=True)`."""

import pytest

import reprise as rp


def run_eagerly(scenario, *args):
    return scenario(*args)


def run_jitted(scenario, *args):
    """Return the result of a replay. The scenario's own assertions run while it is recorded."""
    jitted = rp.jit(scenario, strict=True)
    for _ in range(3):
        result = jitted(*args)
    assert jitted.stats.breaks == 0 and jitted.stats.replays >= 1, rp.explain(jitted)
    return result


@pytest.fixture(params=[run_eagerly, run_jitted], ids=["eager", "jit"])
def run(request):
    return request.param
