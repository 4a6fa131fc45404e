"""Features crossed at random: each outcome is a refusal, or agrees with another way to the same answer."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import truefit as tf
from truefit import limits
from truefit import sklearn as estimators
from truefit.errors import ConvergenceError, LimitError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FORMULAS = [
    "y ~ a",
    "y ~ a * g",
    "y ~ 0 + g + a",
    "y ~ 0 + one + a",
    "y ~ a + twice + b",
    "y ~ poly(a, 2) + b",
    "y ~ scale(a) + center(b):g",
    "y ~ a + stamp + day",
]
METHODS = [
    {},
    {"vcov": "HC3"},
    {"cluster": "k"},
    {"lags": 1},
    {"solver": "gd"},
    {"solver": "momentum"},
    {"penalty": tf.Ridge(1.0)},
    {"penalty": tf.Ridge()},
    {"penalty": tf.Lasso()},
    {"penalty": tf.Lasso(), "cv": tf.CrossValidation(3, groups="k")},
    {"penalty": tf.Ridge(), "cv": tf.CrossValidation(3, ordered=True, rule="1se")},
]


def make_rows(rng, n):
    data = pd.DataFrame({"a": rng.integers(-40, 40, n) / 4, "b": rng.normal(size=n), "one": 3.0})
    return data.assign(
        g=rng.choice(list("pqr"), n),
        k=rng.integers(0, 6, n),
        w=rng.integers(0, 4, n),
        twice=2 * data.a,
        stamp=1_700_000_000 + rng.integers(0, 1000, n),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
        y=1 + data.a + data.b + 0.1 * data.a**2 + rng.normal(size=n),
    )


def attempt(function, *arguments, **options):
    """The result, or None for a refusal. Default settings must converge."""
    try:
        return function(*arguments, **options)
    except tf.TruefitError as error:
        assert not isinstance(error, ConvergenceError)
        return None


def assert_close(got, want, tolerance=1e-7):
    size = np.abs(np.asarray(want)[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * size)


@pytest.mark.parametrize("seed", range(80))
def test_batches_deleted_rows_units_and_saving_change_nothing(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    data, formula = make_rows(rng, pick(3, 8, 40, 40)), pick(*FORMULAS)
    data["y"] = pick(data.y, data.y, data.y, 1 + 2 * data.a, 5.0)
    data.loc[rng.random(len(data)) < 0.1, "y"] = np.nan
    options = {"degree": pick(1, 1, 2, "auto"), **pick(*METHODS)}
    options |= pick({}, {"weights": "w"}, {"weights": "w", "frequency": True})
    usable = data[data.y.notna() & ((data.w > 0) | ("weights" not in options))]
    m = attempt(tf.fit, formula, data, **options)
    others = [attempt(tf.fit, formula, rows, **options) for rows in ([data[:2], data[2:]], usable)]
    assert [other is None for other in others] == [m is None] * 2
    if m is None:
        return
    with suppress(tf.TruefitError):  # some options need a second pass
        others.append(tf.fit(formula, iter([data[:2], data[2:]]), **options))
    m.save(tmp_path / "m.json")
    tolerance = 1e-4 if "solver" in options else 1e-7
    for other in (*others, tf.load(tmp_path / "m.json")):
        assert_close(other.predict(usable), m.predict(usable), tolerance)
        assert_close(other.stderr, m.stderr, tolerance)

    x_unit, y_unit = 2.0 ** pick(0, 40, -40), 2.0 ** pick(40, -40, 530, -530)
    scaled = data.assign(a=data.a * x_unit, twice=data.twice * x_unit, y=data.y * y_unit)
    if (other := attempt(tf.fit, formula, scaled, **options)) is not None:
        assert_close(other.predict(scaled.loc[usable.index]) / y_unit, m.predict(usable), tolerance)
        for use in (other.summary, other.to_dict, other.vif, other.anova, other.covariance):
            attempt(use)
        for use in (other.diagnostics, other.residual_tests, other.intervals, other.update):
            attempt(use, scaled)


@pytest.mark.parametrize("options", [{"vcov": "HC3"}, {"cluster": "k"}, {"lags": 2}, {"solver": "sgd"}])
def test_a_level_that_only_incomplete_rows_have(options):
    data = make_rows(np.random.default_rng(0), 50)
    data.loc[49, ["g", "y"]] = "rare", np.nan
    got, want = (tf.fit("y ~ a + g", rows, **options) for rows in (data, data[:49]))
    assert got.terms == want.terms
    assert_close([got.mse, *got.stderr], [want.mse, *want.stderr], 1e-2 if "solver" in options else 1e-12)
    assert got.diagnostics(data).residual.isna().tolist() == [False] * 49 + [True]


@pytest.mark.parametrize("seed", range(6))
def test_descent_on_a_constant_response_with_its_own_constant_column(seed):
    data = make_rows(np.random.default_rng(seed), 8).assign(y=5.0)
    assert_close(tf.fit("y ~ 0 + one + a", data, solver="momentum", degree=2).predict(data), data.y)


@pytest.mark.parametrize("seed", range(6))
def test_a_column_that_is_zero_in_a_training_fold_gets_no_slope_there(seed):
    rng = np.random.default_rng(seed)
    x, y, w = np.r_[np.zeros(4), rng.uniform(1, 2, 8)], rng.normal(size=12), rng.uniform(1, 2, 12)
    cv = tf.CrossValidation(2, ordered=True)
    m = tf.fit_xy(x, y, intercept=False, weights=w, penalty=tf.Ridge([0.1, 0.2], standardize=False), cv=cv)
    slope = (w * x * y)[:8].sum() / ((w * x * x)[:8].sum() + 0.2)
    errors = np.average(y[4:8] ** 2, weights=w[4:8]), np.average((y - slope * x)[8:] ** 2, weights=w[8:])
    assert_close(m.details["cv"]["mse"][0], np.mean(errors))
    tf.fit_xy(x, y, intercept=False, weights=w, penalty=tf.Ridge(), cv=cv)


def test_the_largest_alpha_leaves_only_the_mean():
    data = make_rows(np.random.default_rng(0), 50)
    assert_close(tf.fit("y ~ a + b", data, penalty=tf.Lasso(1e308)).coef, [data.y.mean(), 0, 0])


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("unit", [2.0**540, 2.0**-540])
def test_ridge_cv_chooses_alike_in_any_units_of_y(cv, unit):
    data, model = make_rows(np.random.default_rng(0), 50), estimators.RidgeCV([1e6, 1, 1e4], cv=cv)
    assert model.fit(data[["a", "b"]], data.y * unit).alpha_ == 1


def test_wide_minimum_norm_in_huge_units():
    x, y = np.random.default_rng(0).normal(size=(20, 250)), np.arange(20.0)
    model = estimators.LinearRegression(fit_intercept=False).fit(x * 1e160, y)
    assert_close(model.coef_ * 1e160, np.linalg.pinv(x) @ y)


@pytest.mark.parametrize("unit", [1e160, 1e-160])
def test_a_lasso_on_raw_columns_in_extreme_units(unit):
    data = make_rows(np.random.default_rng(0), 50)
    got, want = (estimators.Lasso(0.3 * u).fit(data[["a", "b"]] * u, data.y).coef_ * u for u in (unit, 1))
    assert_close(got, want)


def test_huge_columns_leave_the_ridge_on_another_alone():
    data = make_rows(np.random.default_rng(0), 50)
    got, want = (
        estimators.Ridge(30).fit(data[["a", "k", "w", "b"]] * [u, u, u, 1], data.y).coef_[-1]
        for u in (1e200, 1e12)
    )
    assert_close(got, want)


@pytest.mark.parametrize("unit", [1e9, 1e12, 1e15, 1e100])
def test_a_ridge_that_the_units_dwarf_still_gives_the_shortest_slopes(unit):
    x, y = np.random.default_rng(0).normal(size=(12, 30)), np.arange(12.0)
    model = estimators.Ridge(0.1, fit_intercept=False).fit(x * unit, y)
    assert_close(model.coef_ * unit, np.linalg.pinv(x) @ y, 1e-10)


def test_a_large_sparse_lasso_chooses_as_the_dense_one_does():
    rng = np.random.default_rng(0)
    x = sparse.random_array((1_100, 1_010), density=0.02, rng=rng, format="csr")
    y = x[:, :40] @ rng.normal(0, 3, 40) + rng.normal(0, 0.3, 1_100)
    m = tf.fit_xy(x, y, penalty=tf.Lasso(), cv=3)
    curve = m.details["cv"]
    near = slice(curve["mse"].argmin() - 2, curve["mse"].argmin() + 3)
    dense = tf.fit_xy(x.toarray(), y, penalty=tf.Lasso(curve["alpha"][near]), cv=3)
    assert_close(curve["mse"][near], dense.details["cv"]["mse"])
    assert_close(m.coef, dense.coef, 1e-10)


def test_folds_past_the_memory_limit(monkeypatch):
    data = make_rows(np.random.default_rng(0), 50)
    x, model = data[["a", "b"]], estimators.LassoCV(cv=25, alphas=5)
    want = model.fit(x, data.y).mse_path_
    monkeypatch.setattr(limits, "STACK_BYTES", 3_000)
    assert tf.fit_xy(x, data.y, penalty=tf.Lasso()).nobs == 50
    with pytest.raises(LimitError, match="fewer folds"):
        tf.fit_xy(x, data.y, penalty=tf.Lasso(), cv=25)
    assert_close(model.fit(x, data.y).mse_path_, want)
