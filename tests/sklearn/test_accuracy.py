"""Where scikit-learn's own answers are wrong, exact arithmetic is the oracle."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from tests.oracles import digits, exact_least_squares, powers, rational
from tests.reference import NIST, nist_set
from truefit.sklearn import ElasticNet, Lasso, LinearRegression, Ridge


def coefficients(model):
    return np.append([model.intercept_] * model.fit_intercept, model.coef_)


@pytest.mark.parametrize("name", NIST)
def test_nist_reaches_the_ceilings(shared, name):
    X, y, options, certified = nist_set(shared, name)
    degree, want = options["degree"], np.array(certified["coef"], float)
    matrix = np.array(powers(X[:, 0], degree)[1:], float).T if degree > 1 else X
    model = LinearRegression(fit_intercept=options["intercept"])
    ceilings = {key: certified[f"exact_from_{key}"]["coef_min_lre"] for key in ("float64", "float64_design")}
    assert digits(coefficients(model.fit(matrix, y)), want) >= ceilings["float64_design"] - 0.5
    assert model.rank_ == matrix.shape[1]
    assert digits(coefficients(model.set_params(degree=degree).fit(X, y)), want) >= ceilings["float64"] - 0.5


def exact_minimum_norm(X, y):
    """Ridge with an alpha far below anything in the data."""
    rows, size = X.shape
    tiny = Fraction(1, 2**400)
    columns = [[*rational(X[:, j]), *(tiny * (k == j) for k in range(size))] for j in range(size)]
    return exact_least_squares([[1] * rows + [0] * size, *columns], [*y, *[0] * size]).coef


@given(st.integers(0, 10_000), st.sampled_from([4, 12]))
def test_dependent_columns_get_the_minimum_norm_in_any_units(seed, rows):
    rng = np.random.default_rng(seed)
    free = rng.integers(-50, 50, (rows, 4)).astype(float)
    mixed = free @ (rng.integers(-2, 3, (4, 3)) * (rng.random((4, 3)) < 0.5))
    X = rng.permutation(np.hstack([free, mixed]) + rng.choice([0, 2**30], 7), axis=1)
    X, y = X * 2.0 ** rng.integers(-30, 30, 7), free @ rng.normal(size=4) + rng.normal(size=rows)
    model, want = LinearRegression().fit(X, y), exact_minimum_norm(X, y)
    assert_allclose(model.coef_, want[1:], rtol=1e-9, atol=1e-13 * np.abs(want[1:]).max())
    assert_allclose(model.predict(X), exact_least_squares([np.ones(rows), *free.T], y).fitted, atol=1e-10)
    assert model.rank_ == min(4, rows - 1)


def test_the_rounding_of_a_large_copy_does_not_stand_in_for_a_small_column():
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, 40))
    model = LinearRegression().fit(np.column_stack([a * 1e-12, b * 1e12, b * 1e12 * 0.3]), 2 * a + 1.09 * b)
    assert_allclose(model.coef_, [2e12, 1e-12, 0.3e-12], rtol=1e-12)


def test_small_singular_values_are_accurate():
    orthonormal = np.linalg.qr(np.random.default_rng(2).normal(size=(30, 4)))[0]
    model = LinearRegression(fit_intercept=False).fit(orthonormal * [1e-12, 1, 1e12, 1e-5], np.ones(30))
    assert_allclose(model.singular_, [1e12, 1, 1e-5, 1e-12], rtol=1e-12)


@pytest.mark.parametrize("model", [LinearRegression(degree=6), Ridge(0, degree=6)])
def test_a_polynomial_in_calendar_years_predicts_every_digit(model):
    years = np.arange(1990.0, 2030)
    y = np.sin(years / 5)
    want = exact_least_squares(powers(years, 6), y)
    twice = np.column_stack([years, years])
    assert digits(coefficients(model.fit(twice[:, :1], y)), want.coef) > 13
    assert_allclose(model.predict(twice[:, :1]), want.fitted, atol=1e-13)
    assert_allclose(model.fit(twice, y).predict(twice), want.fitted, atol=1e-13)
    assert_allclose(model.coef_, np.tile(want.coef[1:] / 2, 2), rtol=1e-9)


@given(st.integers(0, 10_000), st.sampled_from([0.3, 1.0]))
def test_default_settings_reach_the_optimum_of_alike_columns(seed, l1_ratio):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 1)) + 1e-3 * rng.normal(size=(30, 4))
    y, alpha = X @ (1e3 * rng.normal(size=4)), 1e-5
    model = (Lasso(alpha) if l1_ratio == 1 else ElasticNet(alpha, l1_ratio=l1_ratio)).fit(X, y)
    pull = (X.T @ (y - model.predict(X)) / 30 / alpha - (1 - l1_ratio) * model.coef_) / l1_ratio
    assert np.abs(pull).max() < 1 + 1e-5
    assert_allclose(pull[model.coef_ != 0], np.sign(model.coef_[model.coef_ != 0]), atol=1e-5)


def test_many_sparse_rows_get_the_minimum_norm_and_fit_in_any_units():
    rng = np.random.default_rng(3)
    X, y = sparse.random_array((1600, 6000), density=2e-3, rng=rng, format="csr"), rng.normal(size=1600)
    model = LinearRegression(fit_intercept=False)
    assert_allclose(model.fit(X, y).coef_, X.T @ np.linalg.solve((X @ X.T).toarray(), y), atol=1e-11)
    uneven = X * 10.0 ** rng.integers(-9, 9, 6000)
    assert_allclose(model.fit(uneven, y).predict(uneven), y, atol=1e-9)
