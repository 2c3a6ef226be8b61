"""The gradient of every entry of the NumPy table is the same in a linked loop as in eager code."""

import numpy as np
from cases import check_each
from test_table import BATCHES, DIFFERENTIABLE, as_scalar_function, batches, floats_of, outcome

import reprise as rp

TRIPS = 400
# These end a region whether or not a gradient passes through them: `fix` where NumPy warns that it is deprecated.
LEFT_TO_PYTHON = ("sorted(v)", "np.argsort(i)", "np.fix(a)")


@batches
def test_a_gradient_through_a_long_loop_is_linked_and_is_eagers(batch):
    def check(case):
        total, floats = as_scalar_function(case), floats_of(0, case)
        wanted = outcome(rp.grad(total), [floats])
        if isinstance(wanted, Exception):
            return

        def repeated(floats, trips):
            result = 0.0
            for _ in range(trips):
                result = result + total(floats)
            return result / trips

        jitted = rp.jit(rp.grad(repeated))
        for trips in (2, 3, TRIPS):
            for seen, expected in zip(jitted(floats, trips), wanted, strict=True):
                np.testing.assert_allclose(seen, expected, rtol=1e-9, atol=1e-12)
        if case in LEFT_TO_PYTHON:
            return
        report = rp.explain(jitted)
        assert sum(loop.trips for loop in report.loops) > TRIPS / 2, report.notes

    check_each(DIFFERENTIABLE[batch::BATCHES], check)
