"""An inverse problem: the reaction coefficient of a 2-D elliptic PDE, by scipy.sparse and spsolve."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

WANT = "grad"


def make(n=40):
    h = 1 / (n + 1)
    D = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n)) / h**2
    lap = sp.kron(sp.eye(n), D) + sp.kron(D, sp.eye(n))
    x, y = np.meshgrid(*2 * [np.linspace(h, 1 - h, n)])
    f = np.full(n * n, 100.0)
    obs = spsolve((lap + sp.diags(np.exp(3 * np.sin(3 * x) * y).ravel())).tocsc(), f)

    def misfit(m):
        A = lap + sp.diags(np.exp(m))
        u = spsolve(A.tocsc(), f)
        return 0.5 * np.sum((u - obs) ** 2) + 1e-5 * m @ (lap @ m)

    return misfit, (np.ones(n * n),)
