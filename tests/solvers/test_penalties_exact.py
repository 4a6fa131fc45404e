"""Ill-conditioned penalised fits, against rational arithmetic."""

import json
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import truefit as tf
from tests.oracles import digits, exact_least_squares, powers, rational


def exact_ridge(columns, y, l2):
    """Least squares with a row of weight l2ⱼ for each slope. `columns` start with the intercept's."""
    extra = np.eye(len(columns))[:, 1:]
    longer = [[*column, *row] for column, row in zip(columns, extra, strict=True)]
    return exact_least_squares(longer, [*y, *np.zeros(len(l2))], [*np.ones(len(y)), *l2])


def variance(column):
    mean = sum(column) / len(column)
    return sum((v - mean) ** 2 for v in column) / len(column)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("alpha", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize(("start", "step", "degree"), [(1990, 1, 7), (1.7e9, 3600, 4), (0, 1e-6, 3)])
def test_ridge_on_raw_powers(start, step, degree, alpha, standardize):
    t = np.arange(30.0)
    x, y = start + step * t, np.sin(t / 4) + np.random.default_rng(0).normal(0, 0.1, 30)
    columns = powers(x, degree)
    want = exact_ridge(
        columns, y, [Fraction(alpha) * (variance(c) if standardize else 1) for c in columns[1:]]
    )
    m = tf.fit_xy(x, y, degree=degree, penalty=tf.Ridge(alpha, standardize=standardize))
    assert digits(m.coef, want.coef) > 10
    np.testing.assert_allclose(m.predict(x), want.fitted[:30], atol=1e-11)


@pytest.mark.parametrize("store", [np.asarray, csr_array])
def test_raw_ridge_on_near_duplicates_and_wild_scales(store):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(25, 6)) * [1e12, 1, 1e-12, 1e9, 10, 1]
    x[:, 4] += x[:, 3]
    x[:, 5] = x[:, 1]
    y = x[:, 4] - x[:, 3] + x[:, 1] + rng.normal(size=25)
    m = tf.fit_xy(store(x), y, penalty=tf.Ridge(1, standardize=False))
    assert digits(m.coef, exact_ridge([np.ones(25), *x.T], y, np.ones(6)).coef) > 11


@pytest.mark.parametrize("store", [np.asarray, csr_array])
@pytest.mark.parametrize("kind", ["a few huge", "every scale", "all alike"])
def test_wide_raw_ridge(kind, store):
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(8, 220)), rng.normal(size=8)
    if kind == "all alike":
        x += 1e5 * rng.normal(size=(8, 1))
    else:
        x *= 10.0 ** (rng.integers(-12, 13, 220) if kind == "every scale" else 11 * (np.arange(220) < 3))
    centred = np.array([rational(column) for column in x.T])
    centred -= centred.sum(axis=1, keepdims=True) / 8
    kernel = centred.T @ centred + np.eye(8, dtype=int)
    mean = sum(rational(y)) / 8
    target, dual = np.array(rational(y)) - mean, np.zeros(8, object)
    for _ in range(3):  # each exact solve is rounded once, so refine it
        dual = dual + rational(exact_least_squares(kernel, target - kernel @ dual).coef)
    want = (centred @ dual).astype(float)
    m = tf.fit_xy(store(x), y, penalty=tf.Ridge(1, standardize=False))
    # Where the columns share a unit, float64 rows bound the error by the largest slope, not by each one.
    bound = {"rtol": 0, "atol": 3e-10 * np.abs(want).max()} if kind == "all alike" else {"rtol": 1e-7}
    np.testing.assert_allclose(m.coef[1:], want, **bound)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("alpha", [1e-2, 1e-5, 1e-9])
@pytest.mark.parametrize(("start", "degree"), [(0, 8), (1990, 5)])
def test_lasso_on_raw_powers(start, degree, alpha, standardize):
    t = np.arange(30.0)
    x, y = start + t, np.sin(t / 4) + np.random.default_rng(0).normal(0, 0.1, 30)
    m = tf.fit_xy(x, y, degree=degree, penalty=tf.Lasso(alpha, standardize=standardize))
    # Solve exactly for the signs found, and check that they are the optimum's.
    columns = np.array(powers(x, degree)[1:])
    bounds = np.array(
        rational([30 * alpha * (float(variance(c)) ** 0.5 if standardize else 1) for c in columns])
    )
    columns -= columns.sum(axis=1, keepdims=True) / 30
    used = m.coef[1:] != 0
    gram = columns[used] @ columns[used].T
    target = columns[used] @ rational(y) - bounds[used] * np.sign(m.coef[1:][used]).astype(int)
    slopes = np.zeros(used.sum(), object)
    for _ in range(4):
        slopes = slopes + rational(exact_least_squares(gram, target - gram @ slopes).coef)
    pull = columns @ (rational(y) - slopes @ columns[used])
    assert digits(m.coef[1:][used], slopes.astype(float)) > 7
    assert (np.abs(pull / bounds).astype(float) < 1 + 1e-6).all()


@pytest.mark.parametrize("name", ["ridge_near_duplicates", "sparse_mixed_scales"])
def test_shared_cases(shared, name):
    case = next(c for c in json.loads((shared / "cases/cases.json").read_text()) if c["name"] == name)
    table = pl.read_csv(shared / f"cases/{name}.csv")
    if "ridge_alpha" in case:
        m = tf.fit(case["formula"], table, penalty=tf.Ridge(case["ridge_alpha"], standardize=False))
    else:
        m = tf.fit_xy(csr_array(table[case["features"]].to_numpy()), table["y"].to_numpy())
    assert digits([*m.coef, m.mse], [*case["expect"]["coef"].values(), case["expect"]["mse"]]) > 12
