"""Cross-validation against brute-force refits."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn import linear_model as peer
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

import truefit as tf
from truefit.engine.binding import bind_matrix
from truefit.engine.dataset import Dataset
from truefit.engine.opening import open_xy
from truefit.errors import ConvergenceError, DataError, OptionError
from truefit.solvers.penalised.fitting import fit_penalised
from truefit.solvers.penalised.leave_one_out import leave_one_out
from truefit.solvers.penalised.path import Stopping
from truefit.solvers.penalised.wide import system_of
from truefit.solvers.selection.folds import given_folds
from truefit.solvers.selection.grids import alpha_grid
from truefit.solvers.selection.scores import fold_scores
from truefit.solvers.selection.splitters import dealer_for

TIGHT = {"tol": 1e-13, "max_iter": 10**6}
SHAPES = {"tall": (63, 6), "flat": (17, 25), "wide": (27, 230)}


def sample(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(2, 1, shape) * (rng.random(shape) < 0.7) * rng.uniform(0.5, 4, shape[1])
    x[:, 5] = np.arange(len(x)) == 3  # constant in one fold's training rows
    return x, x[:, :3] @ [1, -2, 0.5] + rng.normal(size=len(x)), rng.uniform(0.5, 9, len(x))


def dataset(x, ys, w=None, intercept=True):
    responses = {f"y{k}": y for k, y in enumerate(np.atleast_2d(ys))}
    source, names = open_xy(x, responses | ({} if w is None else {"w": w}))
    return Dataset(
        source, bind_matrix(source, names, tuple(responses), 1, False, None if w is None else "w", intercept)
    )


def pairs_of(cv, x, y):
    if cv.ordered:
        return list(TimeSeriesSplit(cv.folds).split(x))
    data = dataset(x, y)
    parts = dealer_for(data, cv)(next(iter(data.batches())), 0)
    return [(np.setdiff1d(np.arange(len(y)), part), part) for part in parts]


def details(m):
    return m.estimate.solution.details


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("kind", ["shuffled", "grouped", "ordered"])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(tf.Ridge, peer.Ridge()), (tf.ElasticNet, peer.ElasticNet(**TIGHT))]
)
def test_scores_equal_refits(shape, kind, ours, theirs):
    (x, y, w), alphas = sample(shape), [3e4, 1.0, 0.3, 0.05]
    cv = tf.CrossValidation(
        4, ordered=kind == "ordered", groups=np.arange(len(y)) // 2 if kind == "grouped" else None
    )
    scores = np.empty((4, 4))
    for k, (a, b) in enumerate(pairs_of(cv, x, y)):
        scaler = StandardScaler().fit(x[a], sample_weight=w[a])
        for i, alpha in enumerate(alphas):
            theirs.set_params(alpha=alpha).fit(scaler.transform(x[a]), y[a], w[a])
            scores[i, k] = np.average((y[b] - theirs.predict(scaler.transform(x[b]))) ** 2, weights=w[b])
    for store in (np.asarray, csr_array):
        m = tf.fit_xy(store(x), y, weights=w, penalty=ours(alphas), cv=cv)
        np.testing.assert_allclose(details(m)["cv"]["mse"], scores.mean(axis=1), rtol=1e-7)
        np.testing.assert_allclose(details(m)["cv"]["stderr"], scores.std(axis=1, ddof=1) / 2, rtol=1e-7)
        best = scores.mean(axis=1).argmin()
        assert details(m)["alpha"] == alphas[best]
        np.testing.assert_allclose(
            m.coef, tf.fit_xy(x, y, weights=w, penalty=ours(alphas[best])).coef, atol=1e-9
        )
        np.testing.assert_allclose(details(m)["path"]["coef"][best], m.coef[1:], atol=1e-7)


def test_folds_are_balanced_seeded_and_keep_groups_whole():
    x, y, _ = sample((103, 6))
    held = [[list(b) for _, b in pairs_of(tf.CrossValidation(seed=seed), x, y)] for seed in (0, 0, 1)]
    assert held[0] == held[1] != held[2]
    assert sorted(map(len, held[0])) == [20, 20, 21, 21, 21]
    groups = np.arange(103) % 7
    parts = [set(groups[b]) for _, b in pairs_of(tf.CrossValidation(groups=groups), x, y)]
    assert sorted(map(len, parts)) == [1, 1, 1, 2, 2]


@pytest.mark.parametrize("options", [{}, {"ordered": True}, {"groups": "g"}])
def test_left_out_rows_and_batches_change_nothing(options):
    x, y, w = sample((80, 6))
    y[::5], w[3::7] = np.nan, 0
    table = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "g": np.arange(80) // 9, "y": y, "w": w})
    clean = table.filter(~np.isnan(y) & (w > 0))
    curves = [
        details(tf.fit("y ~ a + b", data, weights="w", degree="auto", cv=tf.CrossValidation(**options)))["cv"]
        for data in (clean, table, [table[:1], table[1:33], table[33:]])
    ]
    for curve in curves[1:]:
        np.testing.assert_allclose(curve["mse"], curves[0]["mse"], rtol=1e-9)


@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.parametrize("formula", ["y ~ t * g + u", "y ~ 0 + u + t", "y ~ scale(t) + u"])
def test_degree_scores_and_result_equal_refits(formula, interactions):
    rng = np.random.default_rng(1)
    t, u = rng.uniform(-1, 1, (2, 120))
    table = pl.DataFrame(
        {"t": 2000 + 9 * t, "u": u, "g": list("ab") * 60, "y": 3 * t**2 + u + rng.normal(0, 0.2, 120)}
    )
    cv = tf.CrossValidation(max_degree=4)
    m = tf.fit(formula, table, degree="auto", interactions=interactions, cv=cv)
    for degree, got in enumerate(details(m)["cv"]["mse"], 1):
        fits = [
            (tf.fit(formula, table[a], degree=degree, interactions=interactions), table[b])
            for a, b in pairs_of(cv, t, u)
        ]
        assert got == pytest.approx(
            np.mean([np.mean((b["y"].to_numpy() - f.predict(b)) ** 2) for f, b in fits]), 1e-8
        )
    want = tf.fit(formula, table, degree=details(m)["degree"], interactions=interactions)
    assert m.terms == want.terms
    np.testing.assert_allclose([m.coef, m.stderr], [want.coef, want.stderr], rtol=1e-10)
    assert "do not account" in str(m.summary())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_a_perfect_fit_takes_its_own_degree(degree, dtype):
    for seed in range(8):
        x = np.random.default_rng(seed).uniform(-3, 3, 40).astype(dtype)
        y = np.polyval(np.arange(1.1, degree + 2), x.astype(float)).astype(dtype)
        assert details(tf.fit_xy(x, y, degree="auto"))["degree"] == degree


def test_degree_with_few_rows_or_values():
    x = np.tile([1.0, 2, 3], 10)
    m = tf.fit_xy(x, x**2 + np.random.default_rng(0).normal(0, 0.01, 30), degree="auto")
    assert list(details(m)["cv"]["degree"]) == [1, 2] and details(m)["degree"] == 2
    assert details(tf.fit_xy([1, 2, 3, 4], [1, 4, 9, 16], degree="auto"))["degree"] == 2
    assert details(tf.fit_xy([1, 2], [1, 4], degree="auto"))["degree"] == 1
    with pytest.raises(DataError, match="too few"):
        tf.fit_xy([1], [1], degree="auto")


@pytest.mark.parametrize("penalty", [tf.Ridge(), tf.Lasso(), tf.ElasticNet(), tf.Lasso(standardize=False)])
def test_the_grid_reaches_what_offsets_and_scales_hide(penalty):
    rng = np.random.default_rng(2)
    t = rng.uniform(-1, 1, 200)
    y = t**3 - t**2 + rng.normal(0, 0.01, 200)
    m = tf.fit_xy(2000 + 10 * t, y, degree="auto", penalty=penalty, cv=tf.CrossValidation(max_degree=4))
    assert m.mse < 1.3e-4 and details(m)["degree"] >= 3
    x = rng.normal(size=(200, 3))
    assert (
        tf.fit_xy(x * [1e9, 1, 1e-9], x.sum(axis=1) + rng.normal(0, 0.01, 200), penalty=penalty).mse < 1.3e-4
    )


def test_one_standard_error_rule():
    x, y, _ = sample((63, 12))
    found = details(tf.fit_xy(x, y, penalty=tf.Lasso(), cv=tf.CrossValidation(rule="1se")))
    alpha, mse, stderr = found["cv"].values()
    assert found["alpha"] == alpha[mse <= mse.min() + stderr[mse.argmin()]].max() > alpha[mse.argmin()]


def test_an_iterator_is_read_once_or_refused_untouched():
    x, y, _ = sample((60, 6))
    table = pl.DataFrame({"x": x[:, 0], "y": y})
    once = tf.fit("y ~ x", iter([table[:31], table[31:]]), penalty=tf.Lasso())
    np.testing.assert_allclose(once.coef, tf.fit("y ~ x", table, penalty=tf.Lasso()).coef)
    with pytest.raises(OptionError, match="second pass"):
        tf.fit("y ~ x", iter([table]), penalty=tf.Lasso(), cv=tf.CrossValidation(ordered=True))


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(
    "splitter", [KFold(3), ShuffleSplit(3, train_size=0.6, test_size=0.3, random_state=0)]
)
def test_given_folds_and_grid_match_elastic_net_cv(shape, splitter):
    x, y, w = sample(shape)
    theirs = peer.ElasticNetCV(alphas=8, eps=0.02, cv=splitter, **TIGHT).fit(x, y, w)
    folds, penalty = given_folds(dataset(x, y, w), list(splitter.split(x))), tf.ElasticNet(standardize=False)
    np.testing.assert_allclose(alphas := alpha_grid(folds.system, penalty, 8, 0.02), theirs.alphas_)
    scores = folds.system.squares_to_user_units(fold_scores(folds, penalty, alphas))
    np.testing.assert_allclose(scores, theirs.mse_path_, rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("store", [np.asarray, csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_equals_refits(shape, store, intercept):
    (x, y, w), alphas = sample(shape), [1e-2, 1e5, 3.0]
    ys, w[2] = np.array([y, 1e3 * y**2]), 0
    data = dataset(store(x), ys, w, intercept)
    errors = leave_one_out(system_of(data), data, tf.Ridge(standardize=False), alphas)
    for place, row in list(enumerate(np.flatnonzero(w)))[::8]:
        for got, alpha in zip(errors, alphas, strict=True):
            theirs = peer.Ridge(alpha, fit_intercept=intercept, solver="svd").fit(
                x, ys.T, w * (np.arange(len(w)) != row)
            )
            want = np.sqrt(w[row]) * (ys[:, row] - theirs.predict(x[[row]])[0])
            np.testing.assert_allclose(got[:, place], want, rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_several_responses_warm_starts_and_limits(shape):
    x, y, _ = sample(shape)
    ys = np.array([y, 1e3 * y**2])
    system = system_of(dataset(x, ys))
    for alphas in ([2.0, 2.0], [1.0, 50.0]):
        solution, _ = fit_penalised(system, tf.Ridge(standardize=False), alphas)
        np.testing.assert_allclose(
            solution.coef[:, 1:], peer.Ridge(np.array(alphas)).fit(x, ys.T).coef_, 1e-8
        )
    lasso, alphas = tf.Lasso(standardize=False), [0.01, 30.0]
    solution, cold = fit_penalised(system, lasso, alphas)
    np.testing.assert_allclose(solution.coef[1, 1:], peer.Lasso(30, **TIGHT).fit(x, ys[1]).coef_, atol=1e-4)
    _, warm = fit_penalised(system, lasso, alphas, solution.coef[:, 1:])
    assert warm[0].iterations < cold[0].iterations
    _, cut = fit_penalised(system, lasso, alphas, stopping=Stopping(max_iter=1, strict=False))
    assert not cut[0].converged and cut[0].gap > 1e6 * cold[0].gap
    with pytest.raises(ConvergenceError):
        fit_penalised(system, lasso, alphas, stopping=Stopping(max_iter=1))


def test_effective_degrees_of_freedom():
    for shape in SHAPES.values():
        x, y, _ = sample(shape)
        values = np.linalg.svd(StandardScaler().fit_transform(x), compute_uv=False) ** 2
        m = tf.fit_xy(x, y, penalty=tf.Ridge(7))
        assert m.estimate.solution.model_df == pytest.approx(1 + np.sum(values / (values + 7)))
