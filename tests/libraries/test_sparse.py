"""`scipy.sparse` and its solvers under the transforms."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sl
from array_cases import assert_same, check_transforms, check_values, lines

import reprise as rp

ROWS, COLUMNS = np.array([0, 3, 1, 2, 2, 0, 3, 0]), np.array([0, 3, 1, 2, 0, 1, 2, 0])
L = sp.diags([1.0, -2.5, 0.5], [-1, 0, 1], shape=(4, 4), format="csr")
NAMES = {
    "L": L, "LA": sp.csc_array(L), "D": L.todia(), "B": L.tobsr((2, 2)), "LU": sl.splu(L.tocsc()),
    "coo": lambda a: sp.coo_matrix((a.ravel()[:8], (ROWS, COLUMNS)), shape=(4, 4)),
    "csr": lambda a: sp.csr_array((a.ravel()[8:], (ROWS, COLUMNS))),
}  # fmt: skip
CASES = lines("""
    L @ v, v @ L, L * a, a @ LA, L.dot(w), L.T @ v, D @ a, v @ D, B @ v, L @ (v + 1j) | coo(a), coo(a) @ v, coo(a).T
    csr(a), csr(a).tocsc(), coo(a).tocsr(), csr(a).tocoo(), coo(a).toarray(), sp.csc_matrix(csr(a)), csr(a).todia()
    sp.csr_matrix((v, [2, 0, 1, 1], [0, 2, 2, 4]), shape=(3, 3)), sp.csc_array(a)
    sp.dia_array((a[:2], [0, -1]), (4, 4))
    sp.diags(v), sp.diags([v[:3], w], [-1, 0], format="csc"), sp.diags([s, -2 * s], [0, 1], shape=(3, 4))
    sp.diags_array(v, offsets=1) @ a.ravel()[:5], sp.spdiags(a[:2], [0, 1], 4, 4), s * sp.eye(3) - sp.identity(3) / 4
    s * L, L * s, L / s, -csr(a), L + sp.diags(v), csr(a) - L, coo(a) + coo(a).T, D - sp.diags(w), csr(a) + a, a - LA
    csr(a) @ LA, coo(a) * L, sp.diags(v) @ L @ sp.diags(w), D @ sp.diags(v), coo(a) ** 2
    csr(a) * LA, L.multiply(v), csr(a) * a, csr(a) * w[:, None], csr(a) / v, csr(a) ** 2, abs(coo(a - 1).tocsr())
    sp.kron(csr(a), L), sp.kron(sp.eye(2), sp.diags(v), "csr"), sp.kron(L, a[:2, :2]) @ a.ravel()[:8]
    sp.hstack([csr(a), LA]), sp.vstack([coo(a), L]), sp.bmat([[csr(a), None], [LA, csr(a).T]], format="csr")
    sp.block_diag([csr(a), a]), sp.triu(csr(a)), csr(a)[1:, :3], csr(a)[[0, 2]][:, np.array([2, 0])], csr(a)[2, 2]
    csr(a).diagonal(), csr(a).sum(), csr(a).sum(0), csr(a).sum(axis=1), coo(a).sum(), csr(a).data * csr(a).nnz
    sl.spsolve(L, v), sl.spsolve(L + sp.diags(v / 2), a), sl.spsolve(csr(a), w[:, None]), sl.spsolve(csr(a + 1j), v)
    sl.splu(csr(a).tocsc()).solve(v), sl.splu(LA).solve(a, "T"), sl.factorized(LA * s)(w) | LU.solve(v)
    LU.solve(a, "T")
    sl.cg(csr(a) @ csr(a).T + sp.eye(4), v, rtol=1e-12), sl.cg(a @ a.T + I, v, x0=w, rtol=1e-12, M=sp.diags(1 / w))
    sl.gmres(csr(a), v, rtol=1e-12), sl.bicgstab(a + 3 * I, v, rtol=1e-12)
""")


@pytest.mark.parametrize("case", CASES)
def test_values_and_derivatives(case):
    check_values(case, NAMES)
    check_transforms(case, NAMES, 1e-5 if "rtol" in case else 1e-6)


def test_a_replay_drops_the_zeros_that_scipy_drops_and_follows_a_new_pattern():
    def f(matrix, v):
        return matrix + sp.diags(v), sp.diags(v).tocsr(), sp.csr_array(np.outer(v, v)), matrix @ v

    jitted = rp.jit(f, strict=True)
    for matrix in (L, L, L.T.tocsr(), sp.csr_matrix(L.toarray()[::-1]), L):
        for v in ([1.0, 2, 3, 4], [2.0, 2, 3, 4], [2.5, 0, 3, 4]):
            assert_same(jitted(matrix, np.array(v)), f(matrix, np.array(v)))


def test_an_entry_that_is_zero_keeps_its_derivative():
    def f(v):
        return ((L + sp.diags(v)).tocsc() @ np.arange(4.0) + sp.csr_array(np.diag(v)) @ np.ones(4)).sum()

    np.testing.assert_array_equal(rp.jit(rp.grad(f), strict=True)(np.array([0, 2.5, 0, 1])), [1, 2, 3, 4])


def assembled(k):
    matrix = sp.lil_matrix((5, 5))
    for e in range(4):
        ends = np.array([e, e + 1])
        matrix[np.ix_(ends, ends)] += k[e] * np.array([[1.0, -1], [-1, 1]])
        matrix[e, -1] -= k[e] ** 2
    matrix[0, :] = 0
    matrix[0, 0] = 1
    matrix.setdiag(k[:2], 2)
    return matrix / 2


def patched(k):
    matrix = sp.diags([k[1:], k], [-1, 0], format="lil")
    matrix[1, 0] += matrix[2, 2] * matrix[0, 3] + k[0]
    matrix[2:, :2] = np.outer(k[:2], k[2:])
    return matrix


def rewritten(k):
    matrix = (sp.diags(k) @ L).tocsr()
    matrix[0, 1] = k[2] ** 2
    matrix.setdiag(matrix.diagonal() * k)
    matrix *= k[0]
    matrix += L
    matrix.data[:2] *= 3
    return sp.diags(np.asarray(matrix.sum(axis=1)).ravel()) - matrix


@pytest.mark.parametrize("build", [assembled, patched, rewritten])
def test_a_matrix_that_is_written_to(build):
    def f(k):
        return np.sin(sp.csc_array(build(k)).toarray()).sum()

    jitted, way = rp.jit(rp.value_and_grad(f)), np.array([1, -2, 0.5, 0.3])
    for k in np.random.default_rng(0).uniform(0.5, 1.5, (5, 4)):
        value, gradient = jitted(k)
        np.testing.assert_allclose((value, gradient @ way), (f(k), (f(k + way / 1e6) - f(k - way / 1e6)) * 5e5), 1e-6)
    assert jitted.stats.replays > 0


def test_a_warning_is_given_once_for_each_call():
    def f(v):
        matrix = sp.diags(v, format="csr")
        matrix[0, 3] = 1.0
        return sl.spsolve(matrix.tocoo(), v)

    for function in (f, *[rp.jit(f)] * 3):
        with pytest.warns(sp.SparseEfficiencyWarning) as heard:
            function(np.arange(1.0, 5))
        assert len(heard) == 2


def test_the_lists_of_a_constant_matrix_may_be_used_under_a_transform():
    def f(v):
        matrix = sp.lil_array((3, 3))
        matrix[0, 1] = 2
        matrix.rows[2], matrix.data[2] = [0], [4.0]
        assert type(matrix) is sp.lil_array
        return (matrix.tocsr() @ v).sum()

    np.testing.assert_array_equal(rp.grad(f)(np.ones(3)), [4, 2, 0])


def test_a_preconditioner_needs_no_derivative():
    def f(v, solve):
        return solve((L + sp.diags(v / 2)).tocsc(), v).sum()

    def preconditioned(matrix, b):
        return sl.gmres(matrix, b, M=sl.LinearOperator((4, 4), sl.spilu(matrix).solve), rtol=1e-12)[0]

    v = np.array([1.0, 2, 0, 1])
    np.testing.assert_allclose(rp.grad(f)(v, preconditioned), rp.grad(f)(v, sl.spsolve))


def test_an_element_that_does_not_reach_the_result_adds_nothing():
    def f(u):
        return (L @ np.sqrt(u))[0]

    u = np.array([1.0, 4, 0, np.nan])
    np.testing.assert_array_equal(rp.grad(f)(u), [-1.25, 0.125, 0, 0])
    assert rp.jvp(f, (u,), (np.ones(4),))[1] == -1.125


@pytest.mark.parametrize("kind", ["product", "diagonals", "spsolve", "splu"])
def test_a_loop_links_with_its_gradient(kind):
    def f(p):
        u, system = np.arange(4.0), (sp.eye(4) - p[0] * 1e-3 * L).tocsc()
        factors = sl.splu(system) if kind == "splu" else None
        for _ in range(3000):
            if kind in ("product", "diagonals"):
                u = u + 1e-3 * p[0] * ((L if kind == "product" else NAMES["D"]) @ u)
            else:
                u = sl.spsolve(system, u) if factors is None else factors.solve(u)
            u = u + 1e-3 * p[1]
        return u.sum()

    def dense(p):
        step = np.eye(4) + 1e-3 * p[0] * L.toarray()
        step = step if kind in ("product", "diagonals") else np.linalg.inv(2 * np.eye(4) - step)
        whole = np.block([[step, np.full((4, 1), 1e-3 * p[1])], [np.zeros((1, 4)), np.ones((1, 1))]])
        return (np.linalg.matrix_power(whole, 3000) @ [0.0, 1, 2, 3, 1])[:4].sum()

    gradient, p = rp.jit(rp.grad(f), strict=True), np.array([0.7, 0.2])
    np.testing.assert_allclose(gradient(p), rp.grad(dense)(p), rtol=1e-9)
    assert rp.explain(gradient).loops[0].trips > 2000


@pytest.mark.parametrize("drift", [0.0, 0.4], ids=["symmetric", "general"])
@pytest.mark.parametrize("shift", [0.0, -3.3], ids=["definite", "indefinite"])
def test_a_system_that_is_not_banded(drift, shift):
    line = sp.diags([-1 - drift, 2.0, -1 + drift], [-1, 0, 1], shape=(15, 15))
    grid, b = sp.kronsum(line, line).tocsr(), np.cos(np.arange(225.0))

    def f(m):
        return sl.spsolve(grid + sp.diags(m + shift), b) @ b

    jitted = rp.jit(rp.value_and_grad(f), strict=True)
    for seed in range(4):
        m = np.random.default_rng(seed).uniform(0, 0.1, 225)
        matrix = grid.toarray() + np.diag(m + shift)
        expected = f(m), -np.linalg.solve(matrix, b) * np.linalg.solve(matrix.T, b)
        for pair in zip(jitted(m), expected, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-8)
    assert jitted.stats.replays > 1


@pytest.mark.filterwarnings("ignore")
def test_a_singular_system_says_so():
    def f(v):
        return sl.spsolve(sp.diags(v, format="csr"), np.ones(3)).sum()

    value, gradient = rp.jit(f), rp.jit(rp.grad(f))
    for _ in range(3):
        assert value(np.ones(3)) == 3 == -gradient(np.ones(3)).sum()
    assert np.isnan(value(np.array([1.0, 0, 1])))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        gradient(np.array([1.0, 0, 1]))
    floating = sp.diags([-0.1, 0.3, -0.2], [-1, 0, 1], shape=(40, 40), format="csr")
    floating = floating - sp.diags(floating @ np.ones(40))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        rp.grad(lambda s: sl.spsolve(s * floating, np.ones(40)).sum())(1.3)


def test_an_iteration_that_did_not_converge_says_so():
    with pytest.raises(np.linalg.LinAlgError, match="cg did not converge"):
        rp.grad(lambda v: sl.cg(sp.diags(v), np.ones(4), maxiter=1)[0].sum())(np.arange(1.0, 5))


@pytest.mark.parametrize(
    "f",
    [
        lambda matrix: sl.norm(matrix),
        lambda matrix: sl.splu(matrix).U.diagonal().sum(),
        lambda matrix: sl.spilu(matrix).solve(np.ones(4)).sum(),
        lambda matrix: matrix.todok().tocsr().sum(),
        lambda matrix: matrix.tolil().data[0][0],
        lambda matrix: (2 * matrix.sum(axis=1))[0, 0],
        lambda matrix: sl.cg(sl.aslinearoperator(matrix), np.ones(4))[0].sum(),
    ],
)
def test_what_has_no_rule_gives_no_silent_derivative(f):
    with pytest.raises(TypeError, match=r"derivative|differentiated"):
        rp.grad(lambda v: f(sp.diags(v, format="csc")))(np.arange(1.0, 5))


@pytest.mark.parametrize("solve", [sl.spsolve, lambda a, b: sl.splu(a).solve(b)])
@pytest.mark.parametrize("rows", [[1, 0, 1, 0], [1, 1, 1, 0]])
def test_a_solver_sorts_its_matrix_in_place(solve, rows):
    def f(v):
        a = sp.csc_array((v * 1, np.array(rows), np.array([0, 2, 4])))
        return solve(a, np.ones(2)).sum() + a.data[0] ** 2 + a.nnz

    jitted, v = rp.jit(rp.value_and_grad(f), strict=True), np.array([1.0, 5.0, 3.0, 2.0])
    for point in (v, v + 1, v + 2):
        value, slope = jitted(point)
        np.testing.assert_allclose([value, rp.jit(f)(point)], f(point))
        np.testing.assert_allclose(slope, [(f(point + h) - f(point - h)) / 2e-6 for h in 1e-6 * np.eye(4)], 1e-6, 1e-7)
    assert jitted.stats.replays == 2


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_stencils_and_threads_add_the_terms_of_a_row_in_scipys_order(form):
    rng = np.random.default_rng(0)
    line = sp.diags([1.0, 1.0, 1.0], [-1, 0, 1], shape=(101, 101))
    for pattern in (
        line,
        sp.kronsum(line, line),
        sp.kronsum(line, line) + sp.eye(101**2, k=7) + sp.eye(101**2, k=-900),
    ):
        matrix = pattern.tocsr().asformat(form)
        matrix.data[:] = rng.normal(size=matrix.nnz)
        x, weights = rng.normal(size=(2, matrix.shape[0]))
        np.testing.assert_array_equal(rp.jit(lambda a, x: a @ x, strict=True)(matrix, x), matrix @ x)
        slope = rp.jit(rp.grad(lambda x, a, w: (a @ x)[20:] @ w[20:]), strict=True)
        weights[:20] = 0
        right = matrix.T @ weights
        matrix.data[:2] = np.inf  # Nothing flows through their rows.
        np.testing.assert_allclose(slope(x, matrix, weights), right, rtol=0, atol=1e-13)


@pytest.mark.parametrize("is_even", [False, True])
@pytest.mark.parametrize("rewrites", [False, True])
def test_a_loop_of_products_with_a_banded_matrix_has_scipys_bits_and_sees_writes(is_even, rewrites):
    def f(u, matrix):
        for i in range(3000):
            u = matrix @ u
            if rewrites and i % 100 == 99:
                matrix.data[i % 50] *= 0.5
        return u

    rng, jitted = np.random.default_rng(0), rp.jit(f, strict=True)
    line = sp.diags([0.125, 0.25, 0.125], [-1, 0, 1], shape=(23, 23))
    for _ in range(3):
        matrix, u = sp.kronsum(line, line).tocsr(), rng.normal(size=23**2)
        matrix.data *= 1 - rng.random(1 if is_even else matrix.nnz) / 99
        np.testing.assert_array_equal(jitted(u, matrix.copy()), f(u, matrix.copy()))
    assert rp.explain(jitted).loops[0].trips > 2000
