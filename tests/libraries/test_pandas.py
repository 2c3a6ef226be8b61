"""Holds the rules for pandas to pandas itself, and their derivatives to finite differences."""

import copy
import functools
import gc
import operator
import re
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.linalg
import scipy.special
import scipy.stats
from cases import check_each
from expression_checks import POINTS, assert_same, check_derivatives, check_jit, function_of, split_cases

import reprise as rp
from reprise._libraries.pandas import insides, numpy_calls

BATCHES = 4
P = POINTS[0]


@functools.cache
def _data(k):
    rng = np.random.default_rng(k)
    df = pd.DataFrame(
        {
            "x": rng.uniform(0.5, 2, 7),
            "y": rng.permutation([np.nan, np.nan, *rng.normal(size=5)]),
            "n": rng.permutation([1, 1, 2, 2, 2, 5, 5]),
            "ok": rng.permutation([True] * 4 + [False] * 3),
            "g": rng.permutation(list("aabbbcc")),
        },
        pd.Index(rng.permutation(7) * 10, name="id"),
    )
    df["c"] = pd.Categorical(rng.permutation(["u", "u", "v", "v", "v", "u", None]), ["v", "w", "u"])
    other = pd.Series(rng.normal(size=6), rng.permutation([0, 10, 20, 30, 70, 80]), name="x")
    return df, other, pd.DataFrame(rng.uniform(0.5, 2, (7, 2)), df.index, ["a", "b"]), rng.normal(size=7)


def data(k):
    """A frame of all kinds of columns, a Series on other labels, a frame of floats, and an array."""
    return tuple(each.copy() for each in _data(k))


def compiled(case):
    """In a case, `u` depends on the parameters and has NaN, and `w` is a frame that depends on them."""
    steps = ["u = df.y * p[0] + p[1]"] * bool(re.search(r"\bu\b", case))
    steps += ["w = m * p"] * bool(re.search(r"\bw\b", case))
    return function_of("; ".join([*steps, case]), "df, s, m, v", special=scipy.special, scipy=scipy, copy=copy)


CASES = split_cases("""
    p[0] * df.x + df["n"] / p[1] - df.ok * 2, -u, +u, abs(u), 1 - u ¦ df.x ** p[0], p[0] ** df.n, u % 0.7, u // 0.3, v * u
    u + s, s * p[0] - df.x, df.n * s ¦ np.exp(u), np.log(df.x * p[0]), np.hypot(u, s), np.maximum(u, 0.1), special.expit(u)
    u * [1, 2, 3, 4, 5, 6, 7.5], np.add(u, v), u.sub(df.x), u.rdiv(2), u.pow(2) ¦ u / 0, df.n // 2, df.n % 2, df.ok + df.ok
    u > 0, (u < df.x) & ~df.ok, (df.g == "a") * u, df.c != "u", df.g.isin(["a", "c"]), u.isna(), u.between(-1, 0.2)
    u.sum(), u.mean(), u.prod(), u.min(), u.max(), u.count() ¦ u.var(), u.std(ddof=0), u.sem(), u.median(), u.quantile(0.3)
    u.sum(skipna=False), u.sum(min_count=6), u.max(skipna=False), df.n.sum(), df.ok.mean(), df.ok.any(), df.n.std()
    np.sum(u), np.mean(u), np.std(u), np.var(u, ddof=1), np.max(u), np.cumsum(u), np.clip(u, -0.5, 0.5), np.round(u, 1)
    u.cumsum(), u.cumprod(), u.cummax(), u.cummin(skipna=False), df.n.cumsum() ¦ u.shift(), u.shift(-2, fill_value=p[0]), u.diff()
    u.where(df.ok), u.mask(u > 0, p[0]), u.where(df.ok, s), u.fillna(p[1]), u.fillna(s) ¦ u.clip(p[1], 0.3), u.clip(upper=df.x), u.clip(1, 0)
    u[df.ok], u[df.ok] * df.x[df.ok], u[df.n > 1] + u[df.ok], df[df.g != "b"].x * p[0] ¦ u.dropna() ¦ u[u > -9].mean()
    df.loc[df.ok, "x"] * p[0], df.loc[10, "x"], u.loc[[20, 0]], u[30], u.iloc[-1], u.iloc[1:4], u[:2], u.iloc[[3, 0]], u.loc[10:]
    df.iloc[2, 0] * p[0], df.iloc[::2, [0, 1]], w.loc[df.ok, ["b"]], w.iloc[1:], w[df.ok] ¦ u.reindex(s.index), w.reindex([0, 5])
    u.values, u.to_numpy(), df.n.to_numpy(float), w.values, df[["x", "n"]].to_numpy() * p, df[["x", "ok"]].to_numpy(dtype=float)
    len(df), df.shape, u.size, u.name, df.x.name, u.dtype == float, df.n.astype(float) * p[0], sum(df.x * p[0]), (df.x * p[1]).tolist()
    df["z"] = df.x * p[0]; df["z"] ** 2, df.z.sum() ¦ df["x"] = s * p[0]; df["k"] = p[1]; df[["x", "k"]]
    old = df.x; df["x"] = v * p[0]; old + df.x ¦ d = df.copy(); d["z"] = u; d["x"] *= p[0]; d[d.g == "b"][["x", "z"]], df.x
    d = df[["g", "x"]].copy(); d["z"] = u; d.head(3).z, d.z * d.x
    df.assign(z=u, t=lambda d: d.z * d.x).t ¦ t = df.x * 1; t += u; t *= p[0]; t ¦ v = v.copy(); v += u; v
    t = u.copy(); t[df.ok] = p[0]; t.iloc[0] = 2.0; t.loc[30] = p[1]; t, u
    d = df.copy(); old = d.x * 1; d.loc[d.ok, "x"] = u; d.loc[10, "y"] = p[0]; d[["x", "y"]], old
    w + m, w / w.sum(), w - w.mean(), w.div(w.sum(axis=1), axis=0), np.log(m * p[0]), w > 0, w * v[:, None], w + w.iloc[2:]
    w.sum(axis=1), w.std(), w.max(axis=1), w.cumsum(), np.mean(w), df.assign(z=u).sum(numeric_only=True), w.mean()["a"], w.sum().b
    m @ p, m.dot(pd.Series(p, ["b", "a"])), df.x @ (df.x * p[0]), v @ w.a, w @ np.outer(p, p), df[["x", "n"]].values @ p
    np.where(df.ok, u, 0), np.column_stack([u, df.n]), np.dot(m, p), np.asarray(u), (v * p[0])[df.n], np.nansum(u)
    pd.Series(v * p[0], index=df.index) + u, pd.Series({"a": p[0], "b": 2.0})["a"], pd.Series([p[0], 1], name="q")
    pd.DataFrame({"r": u, "v": v, "k": p[0]}), pd.DataFrame(np.outer(v, p), columns=["a", "b"]).b, pd.Series(v, u.index)
    e = pd.Series([p[0], p[1], 1.0], list("cab")); df.g.map(e), e[df.g].values, df.n.map({1: p[0], 2: p[1]})
    (df.x * p[0]).apply(lambda x: x * x + p[1]), u.map(np.sin), copy.deepcopy({"d": w})["d"]
    u.corr(df.x), u.cov(w.a), u.rolling(3, 1).mean(), u.rolling(2, center=True).sum(), w.rolling(2).mean(), u.head(2), w.tail(3)
    pd.concat([u, s * p[0], df.x]), pd.concat({"a": u, "b": s}, axis=1), w.T, u.rename("z").to_frame().reset_index()
    d = df.assign(z=u); d.merge(pd.DataFrame({"n": [1, 5], "e": p}), "left").sort_values("x").drop(columns=["g", "c"])
    [(k == "a", g.z.sum() * g.x) for k, g in df.assign(z=u).groupby("g")], [g for _, g in u.groupby(df.n)]
    scipy.stats.norm.logpdf(df.x, u), scipy.special.logsumexp(w), scipy.integrate.trapezoid(w.a, df.x), scipy.linalg.norm(w)
    u.groupby(df.g).sum(), u.groupby(df.n).mean(), u.groupby([df.g, df.ok]).count() ¦ df.x.groupby(df.n.values).sum() * p[0]
    g = df.assign(z=u).groupby("g")["z"]; g.var(), g.std(), g.max(), g.min(), g.size(), g.agg("sum"), g.sum(min_count=2)
    g = df.assign(z=u).groupby("c", observed=False); g.z.mean(), g[["z", "n"]].sum(), g.z.transform("max"), g.x.transform("mean")
    d = w.assign(g=df.g, n=df.n); d.groupby(["g", "n"], sort=False).mean(), d.groupby("g").transform("sum"), d.groupby("n").sum(numeric_only=True)
""")

# These keep a mapped value in a frame from outside.
KEEPS_AN_EXAMPLE = re.compile(r'df\["\w"\] =')
batches = pytest.mark.parametrize("batch", range(BATCHES))


@batches
def test_jit_gives_what_pandas_does(batch):
    check_each(CASES[batch::BATCHES], lambda case: check_jit(compiled(case), data))


@batches
def test_derivatives_match_finite_differences_and_vmap_matches_a_loop(batch):
    def check(case):
        function = compiled(re.sub(r"u\.name, df\.x\.name, ", "", case))
        check_derivatives(function, data, not KEEPS_AN_EXAMPLE.search(case))

    check_each(CASES[batch::BATCHES], check)


def outcome(function, *args):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except Exception as error:
            result = type(error), str(error)
    return result, sorted({each.category.__name__ for each in heard})


AWKWARD = split_cases("""
    df["missing"] ¦ df.missing ¦ u + v[1:] ¦ u > s ¦ u[s > 0] ¦ u.iloc[9] ¦ u.loc[5] ¦ df.ok - df.ok ¦ df.ok / df.ok ¦ df.g * 2
    df.n // (df.n - 2) ¦ df.n ** -1 ¦ df.ok & (s > 0) ¦ df.ok + (s > 0) ¦ (u * np.nan).mean(), (u * np.nan).max(), (u * np.nan).sum()
    u[df.n > 9].mean(), u[df.n > 9].sum() ¦ np.log(-df.x) ¦ df.n.where(df.ok) ¦ df.n.clip(0, 1.5) ¦ u.astype(int) ¦ u.rolling(2).sum()
    df.sum() ¦ df[["x", "ok"]].values.dtype ¦ df[["x", "x"]] ¦ m + df[["x"]] ¦ df.groupby("missing") ¦ df.groupby("g").mean()
    df.x.values.flags.writeable, m.values.flags.writeable, np.asarray(u).flags.writeable ¦ df["z"] = v[1:]; df
    t = df.x; t[10] = 5.0; t ¦ t = df.x; df.loc[10, "x"] = 5.0; t ¦ a = df.x.values; df.loc[10, "x"] = 5.0; a ¦ t = df.x; t += 1; t
    t = df.x.iloc[:3]; t.iloc[0] = 5.0; t ¦ d = df.copy(); d.loc[10, "x"] = 5.0; d ¦ t = pd.Series(v); v[0] = 5; t ¦ m *= p; m
    df.attrs["unit"] = "m"; (df.x * 2).attrs ¦ t = u * 2; t.index.name = "other"; t ¦ df.loc[99, "x"] = 1.0; df ¦ df.x = u; df
    t = pd.Series(v, [0, 0, 1, 1, 2, 3, 0]); t + s, t[0] ¦ d = df.set_index(["g", "n"]); d.x * p[0], d.x["a"], d.loc["a", "x"]
    df.x.astype("float32") * 2.0, df.x.astype("float32").mean() ¦ df.n.astype("Int64") * p[0] ¦ df.x.apply(lambda x: 1 if x > 1 else "a")
    df.groupby("g").x, 0 ¦ df.groupby("n", as_index=False).x.sum() ¦ df.groupby("y").x.sum() ¦ df.groupby(df.g).sum(numeric_only=True)
    df.x.sum(1) ¦ np.sum(m) ¦ df.ok.cumsum(), df.ok.max(), df.n.median() ¦ df.n.shift(), -df.ok ¦ df.dropna(), df.dropna(subset=["y"])
""")


@batches
def test_awkward_calls_give_the_results_errors_and_warnings_of_pandas(batch):
    def check(case):
        function = compiled(case.replace(".x, 0", ".x.obj"))
        jitted = rp.jit(function)
        for k in (0, 1):
            ours, theirs = data(k), data(k)
            assert_same((outcome(jitted, P, *ours), ours), (outcome(function, P, *theirs), theirs))

    check_each(AWKWARD[batch::BATCHES], check)


def test_the_converting_calls_take_a_series_as_they_do_its_array():
    """Each is tried on a few forms of arguments, and must accept one."""
    x = pd.Series([2.0, 1.0, 3.0], [5, 3, 4])
    square = pd.DataFrame(np.eye(3) * 4 + 1)
    counts = pd.Series([1, 0, 1])
    forms = [(x,), (x, x), (x, x, x), ([x, x],), (x, 1), (square,), (square, x), (counts,), (x, x, 1), (x, 3)]
    forms += [("i,i", x, x), ([x > 1], [x]), (x, [1, 2])]
    for name in numpy_calls.CONVERTING.split():
        if name.startswith("ndarray"):
            continue
        function = operator.attrgetter(name)(np)
        accepted = 0
        for form in forms:
            arrays = [np.asarray(each) if isinstance(each, (pd.Series, pd.DataFrame)) else each for each in form]
            if function in (np.dot, np.outer) and len(form) == 3:
                continue  # The third would be `out`.
            if function in (np.percentile, np.quantile) and isinstance(form[-1], pd.Series):
                continue  # The rule leaves it to NumPy.
            wanted = outcome(function, *copy.deepcopy(arrays))[0]
            if not (type(wanted) is tuple and isinstance(wanted[0], type)):
                accepted += 1
                assert type(outcome(function, *copy.deepcopy(form))[0]) is type(wanted), (name, form)
        assert accepted > 0, name


def test_a_frame_that_changes_between_calls_is_seen():
    def loss(p, df):
        return ((df.y - p[0] * df["x"]) ** 2 * (df.g != "a")).groupby(df.n).mean().sum() + df.groupby("g").x.max().iloc[
            0
        ] * p[1]

    df = data(0)[0]
    both = rp.jit(rp.value_and_grad(loss), strict=True)
    changes = """
        pass ¦ df.loc[10, "x"] = 9.0 ¦ df["x"] = df.x * 2 ¦ df.loc[df.g == "b", "g"] = "a" ¦ df.loc[20, "n"] = 7 ¦ df["n"] *= -1
        df.insert(0, "first", 1.0) ¦ df.rename(columns={"x": "y", "y": "x"}, inplace=True) ¦ df["x"] = df.n
        df.sort_index(inplace=True) ¦ df.drop(30, inplace=True) ¦ df["g"] = df.g.astype(object) ¦ df.loc[0, "g"] = "0"
    """
    for change in split_cases(changes):
        exec(change, {"df": df})
        wanted = loss(P, df), np.array([(loss(P + h, df) - loss(P - h, df)) / 2e-6 for h in 1e-6 * np.eye(2)])
        for _ in range(2):
            value, slope = both(P, df)
            assert value == pytest.approx(wanted[0]) and slope == pytest.approx(wanted[1], abs=1e-5), change
    assert both.stats.replays >= 13


def test_one_frame_under_two_names_is_told_from_two_frames():
    def f(a, b):
        a["x"] = a["x"] * 2
        return b["x"].sum()

    jitted = rp.jit(f, strict=True)
    for is_same in (False, False, True, True, False):
        a = pd.DataFrame({"x": [1.0, 2.0]})
        assert jitted(a, a if is_same else a.copy()) == (6 if is_same else 3)


def test_a_fit_on_columns_is_one_region_that_makes_no_object_of_pandas():
    both = rp.jit(rp.value_and_grad(compiled("df.assign(r=(u - df.x) ** 2).groupby('g').r.mean().sum()")))
    for k in range(3):
        both(POINTS[k], *data(k))
    assert [(region.effects, region.runs) for region in rp.explain(both).regions] == [(0, 3)]


def test_a_loop_over_columns_links():
    def descend(df, steps):
        slope = 0.0
        for _ in range(steps):
            residual = df.y - slope * df["x"]
            slope += 0.01 * (residual * df.x).mean()
        return slope

    jitted, df = rp.jit(descend, strict=True), data(0)[0]
    wanted = (df.y * df.x).sum() / (df.x**2)[df.y.notna()].sum()
    assert jitted(df, 5000) == pytest.approx(wanted) and rp.explain(jitted).loops[0].trips > 4900


def test_objects_that_cross_a_break_keep_their_derivatives():
    grouped = data(0)[0].groupby("g")

    def f(p, df, s, m, v):
        d = df.assign(z=df.y * p[0])
        parts = d.z, d[d.ok], d.groupby("n"), m * p, d.loc
        print(end="")
        return (
            parts[0].sum()
            + parts[1].z.sum()
            + parts[2].z.mean().sum()
            + parts[3].b.sum()
            + parts[4][10, "x"] * grouped.x.sum()["a"] * p[1]
        )

    wanted = [(f(P + h, *data(0)) - f(P - h, *data(0))) / 2e-6 for h in 1e-6 * np.eye(2)]
    for gradient in (rp.grad(f), *[rp.jit(rp.grad(f))] * 3):
        assert gradient(P, *data(0)) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("u.rolling(2, 1).std().sum()", "Rolling.std"),
        ("u.sort_values().iloc[0]", "pandas.Series.sort_values"),
        ("df.assign(z=u).T.loc['z'].sum()", "pandas.DataFrame.T"),
        ("u.skew()", "pandas.Series.skew"),
        ("u.add(s, fill_value=0).sum()", "pandas.Series.add"),
        ("u.groupby(u).sum().index.values[0]", "SeriesGroupBy.sum"),
        ("df.assign(z=u).set_index('z').x[df.ok.values].index.values[0]", "pandas.Series.__getitem__"),
        ("(df.n.astype('Int64') * p[0]).sum()", "pandas.Series.__mul__"),
    ],
)
def test_a_call_that_is_not_covered_refuses_a_derivative(case, name):
    for gradient in (rp.grad(compiled(case)), rp.jit(rp.grad(compiled(case)))):
        with pytest.raises(TypeError, match=rf"{name}, at .*to_numpy"):
            gradient(P, *data(0))


def test_apply_by_rows_has_a_derivative():
    slope = rp.jit(rp.grad(lambda a, df: df.apply(lambda row: a * row.x if row["g"] == "a" else a * a, axis=1).sum()))
    for df, *_ in map(data, range(3)):
        assert slope(2.0, df) == pytest.approx(df.x[df.g == "a"].sum() + 5 * 4)


def test_a_recording_keeps_no_frame_alive():
    jitted, arguments = rp.jit(compiled("u.groupby(df.g).sum().sum()")), data(0)
    jitted(P, *arguments)
    references = [weakref.ref(each) for each in (arguments[0], arguments[0]._mgr.blocks[0].values)]
    del arguments
    gc.collect()
    assert [each() for each in references] == [None, None]


def test_a_version_whose_insides_differ_is_told(monkeypatch):
    insides.check()
    monkeypatch.setattr(pd.DataFrame, "_set_item_mgr", lambda self, key, value: self._mgr.iset(2, value.copy()))
    with pytest.raises(AttributeError, match="does not store its objects"):
        insides.check()
