"""The rules for `scipy.integrate`."""

from __future__ import annotations

from scipy import integrate

from reprise._define import define
from reprise._libraries.scipy.integrate import dense, equations, native, quadpack, quadrature, samples
from reprise._libraries.stores import watching_stores


def install() -> None:
    solvers = {name: watching_stores(name, body) for name, body in {**equations.BODIES, **quadrature.BODIES}.items()}
    solvers |= {name: native.tried_before(solvers[name], body) for name, body in native.BODIES.items()}
    for name, body in {**solvers, **samples.BODIES}.items():
        define(getattr(integrate, name), body, name=f"scipy.integrate.{name}")
    define(integrate.OdeSolution.__call__, dense.interpolate)
    equations.follow_solve_ivp()
    quadpack.follow_steps()
    quadrature.follow_nested()
