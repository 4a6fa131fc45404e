"""`fit` and `fit_xy` on every kind of input, and at the edges."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import truefit as tf
from tests.oracles import digits, exact_least_squares

rng = np.random.default_rng(0)
X = rng.integers(0, 100, (700, 3)).astype(float)
Y = X @ [1, -2, 3] + rng.normal(size=700)
WANT = exact_least_squares([np.ones(700), *X.T], Y)


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", ">f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "O"]
)
@pytest.mark.parametrize("order", ["C", "F", "strided", "reversed"])
def test_any_dtype_and_memory_order(dtype, order):
    x = np.asarray(X, dtype, order="F" if order == "F" else "C")
    x = x.repeat(2, axis=1)[:, ::2] if order == "strided" else x
    x = x[::-1, ::-1].copy()[::-1, ::-1] if order == "reversed" else x.view()
    x.flags.writeable = False
    m = tf.fit_xy(x, Y)
    assert digits(m.coef, WANT.coef) >= 14
    np.testing.assert_allclose(m.predict(x), WANT.fitted, atol=1e-12)


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_any_table(make):
    columns = dict(zip("abc", X.T, strict=True))
    for m in (tf.fit("y ~ .", make(columns | {"y": Y})), tf.fit_xy(make(columns), Y)):
        assert m.terms == ["Intercept", "a", "b", "c"]
        assert digits(m.coef, WANT.coef) >= 14
        np.testing.assert_allclose(m.predict(make(dict(reversed(columns.items())))), WANT.fitted, atol=1e-12)


@pytest.mark.parametrize("make", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("degree", [1, 2])
def test_sparse_equals_dense(make, degree):
    x = X * (X > 70)
    x[5, 1] = np.nan
    dense, m = tf.fit_xy(x, Y, degree=degree), tf.fit_xy(make(x), Y, degree=degree)
    assert (m.terms, m.nobs) == (dense.terms, 699)
    assert digits([*m.coef, *m.stderr], [*dense.coef, *dense.stderr]) >= 13
    np.testing.assert_allclose([m.predict(make(x)), m.predict(x)], [dense.predict(x)] * 2)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint32])
def test_a_large_matrix_is_not_copied(dtype):
    x = np.random.default_rng(1).integers(0, 99, (1_000_000, 20)).astype(dtype)
    y = np.random.default_rng(2).normal(size=len(x))
    tf.fit_xy(x[:5000], y[:5000])
    tracemalloc.start()
    tf.fit_xy(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_incomplete_rows_are_left_out_and_predicted_as_missing():
    x, y, weights = X.copy(), Y.copy(), np.ones(700)
    x[3, 0] = y[300] = weights[699] = np.nan
    x[10, 1], weights[10] = np.inf, 0
    before = x.copy()
    m = tf.fit_xy(x, y, weights=weights)
    rest = np.setdiff1d(np.arange(700), [3, 10, 300, 699])
    assert m.nobs == 696
    assert digits(m.coef, tf.fit_xy(X[rest], Y[rest]).coef) >= 14
    assert list(np.isnan(m.predict(x[:5]))) == [False, False, False, True, False]
    np.testing.assert_array_equal(x, before)


def test_a_level_that_only_incomplete_rows_have_is_dropped():
    m = tf.fit("y ~ g", {"g": list("abbcc"), "y": [np.nan, 1, 3, 5, 7]})
    assert (m.terms, list(m.coef)) == (["Intercept", "g[T.c]"], [2, 4])
    np.testing.assert_array_equal(m.predict({"g": ["a", "c", None]}, unseen="missing"), [np.nan, 6, np.nan])


def test_a_column_called_intercept_has_a_name_of_its_own():
    assert tf.fit("y ~ .", {"Intercept": X[:, 0], "y": Y}).terms == ["Intercept", "`Intercept`"]


def test_the_column_that_groups_the_folds_is_no_predictor():
    cv = tf.CrossValidation(groups="k")
    assert tf.fit_xy({"a": X[:, 0], "k": X[:, 1]}, Y, penalty="lasso", cv=cv).terms == ["Intercept", "a"]


def test_one_row():
    m = tf.fit_xy([2.0], [5.0])
    np.testing.assert_array_equal([*m.coef, *m.stderr, m.rank], [5, np.nan, np.nan, np.nan, 1])


def test_fewer_rows_than_terms():
    m = tf.fit_xy(X[:3], Y[:3])
    assert (m.rank, m.mse, np.isnan(m.sigma), np.isnan(m.coef[3])) == (3, 0, True, True)
    np.testing.assert_allclose(m.predict(X[:3]), Y[:3])


def test_constant_and_duplicated_columns():
    m = tf.fit_xy(np.column_stack([np.full(700, 0.1), X, X[:, 0], np.zeros(700)]), Y)
    np.testing.assert_allclose(m.coef, [WANT.coef[0], np.nan, *WANT.coef[1:], np.nan, np.nan], rtol=1e-14)


def test_constant_response():
    m = tf.fit_xy(X, np.full(700, 0.1))
    assert (list(m.coef), list(m.stderr), m.mse, np.isnan(m.r2)) == ([0.1, 0, 0, 0], [0] * 4, 0, True)


def test_a_single_predictor_takes_bare_values():
    m = tf.fit("y ~ x", {"x": [1, 2, 3], "y": [3, 5, 7]})
    assert (list(m.predict([4, 5])), list(m.predict(4)), list(m.predict([]))) == ([9, 11], [9], [])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tf.fit_xy(np.empty((0, 2)), []), "no rows"),
        (lambda: tf.fit("y ~ x", {"x": [], "y": []}), "no rows"),
        (lambda: tf.fit("y ~ x", {"x": [np.nan, 1], "y": [1, np.nan]}), "2 have a missing value"),
        (lambda: tf.fit("y ~ x + z", {"x": [1, 2], "y": [1, 2], "z": [None, None]}), "'z' is empty"),
        (lambda: tf.fit("y ~ x", {"x": Y, "y": Y}, cluster=["x", "y"]), "one column"),
        (lambda: tf.fit_xy(sparse.csr_array(X * [1, 1e-200, 1]), Y), "'x1' has no value above"),
        (lambda: tf.fit_xy(X, Y, weights=np.zeros(700)), "700 have weight zero"),
        (lambda: tf.fit_xy(X, Y[1:]), "699 values.*700 rows"),
        (lambda: tf.fit("y ~ x", {"x": X[:, 0], "y": Y}, weights=[1, 2]), "2 values.*700 rows"),
        (lambda: tf.fit_xy(X, X), "one value for each row"),
        (lambda: tf.fit_xy(X[None], Y), "shape"),
        (lambda: tf.fit_xy([[1, 2], [3]], [1, 2]), "same length"),
        (lambda: tf.fit_xy(X + 1j, Y), "real"),
        (lambda: tf.fit_xy([1, np.inf, 3], [1, 2, 3]), "'x' has inf in row 1"),
        (lambda: tf.fit_xy([1, 2, 3], [1, 2, 3], weights=[1, 1, -2]), "-2 in row 2"),
        (lambda: tf.fit_xy(X, Y, weights=np.full(700, 0.5), frequency=True), "whole"),
        (lambda: tf.fit_xy(X, Y, frequency=True), "weights"),
        (lambda: tf.fit_xy(X, Y).predict(X[:, :2]), "3 columns"),
        (lambda: tf.fit_xy(X, Y, degree=1.5), "whole number"),
        (lambda: tf.fit_xy(X, Y, degre=2), "Did you mean 'degree'"),
        (lambda: tf.fit_xy(X, Y, solver="sdg"), "Did you mean 'sgd'"),
        (lambda: tf.fit("y ~ x", {"x": Y, "y": Y}, weight="w"), "Did you mean 'weights'"),
        (lambda: tf.fit(X, Y), "fit_xy"),
        (lambda: tf.fit("y ~ id", {"id": [f"row {n} b" for n in range(700)], "y": Y}), "identifier"),
    ],
)
def test_bad_input_is_explained(call, words):
    with pytest.raises(tf.TruefitError, match=words):
        call()
