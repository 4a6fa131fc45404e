import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truefit as tf
from tests.oracles import digits, exact_least_squares, powers
from truefit.errors import DataError, OptionError


def series(seed=0, rows=260):
    """Unix seconds, a column that is constant for a while, gaps, and levels that come and go."""
    rng = np.random.default_rng(seed)
    step, u, v = np.arange(rows), rng.normal(size=rows), rng.normal(size=rows)
    y = 5 + 0.01 * step + u - v + rng.normal(size=rows)
    v[100:190], u[rng.random(rows) < 0.05] = 0.1, np.nan
    level = np.where((step > 60) & (step < 170), rng.integers(1, 3, rows), rng.integers(0, 3, rows))
    w = rng.uniform(0.1, 3, rows) * (rng.random(rows) > 0.05)
    columns = {"t": 1.7e9 + step + rng.random(rows), "u": u, "v": v, "y": y, "w": w}
    return pl.DataFrame(columns | {"f": np.array(list("abc"))[level], "g": rng.integers(0, 3, rows)})


def assert_equals_fit(result, row, formula, rows, **options):
    want = tf.fit(formula, rows, **options)
    places = [result.terms.index(term) for term in want.terms]
    assert np.isnan(np.delete(result.coef[row], places)).all()
    np.testing.assert_allclose(result.coef[row, places], want.coef, rtol=1e-10)
    np.testing.assert_allclose(result.stderr[row, places], want.stderr, rtol=1e-10)
    names = ("nobs", "rank", "r2", "sigma")
    got = [getattr(result, name)[row] for name in names]
    np.testing.assert_allclose(got, [getattr(want, name) for name in names], rtol=1e-10)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ t + u + v", {}),
        ("y ~ t", {"degree": 5}),
        ("y ~ t + u", {"degree": 2, "interactions": True, "weights": "w"}),
        ("y ~ 0 + t + u", {}),
        ("y ~ 1", {"weights": "w"}),
        ("v ~ t", {}),
        ("y ~ t * f", {"weights": "w"}),
        ("y ~ poly(t, 2) + scale(u)", {"weights": "w"}),
    ],
)
@pytest.mark.parametrize("window", [30, 100, "expanding"])
def test_every_window_equals_a_fresh_fit(formula, options, window):
    data, length = series(), 260 if window == "expanding" else window
    result = tf.fit_rolling(formula, data, window=window, **options)
    first = 20 if window == "expanding" else window - 1
    assert window == "expanding" or np.isnan(result.coef[:first]).all()
    for row in range(first, len(data)):
        assert_equals_fit(result, row, formula, data[max(row + 1 - length, 0) : row + 1], **options)


@given(
    seed=st.integers(0, 10_000),
    window=st.integers(6, 40),
    at=st.integers(0, 40),
    column=st.sampled_from("xy"),
    degree=st.integers(1, 3),
)
def test_a_spike_leaves_no_trace(seed, window, at, column, degree):
    rng, rows = np.random.default_rng(seed), at + window + 3
    data = {"x": 1.7e9 + 60 * np.arange(rows), "y": rng.normal(size=rows)}
    data[column][at] = 1e12
    result = tf.fit_rolling("y ~ x", data, window=window, degree=degree)
    for end in range(rows - 2 - (degree == 1), rows + 1):  # a line is checked with the spike still in, too
        want = exact_least_squares(
            powers(data["x"][end - window : end], degree), data["y"][end - window : end]
        )
        assert digits(result.coef[end - 1], want.coef) > 11
        assert digits(result.stderr[end - 1], want.stderr) > 11


@pytest.mark.parametrize("window", [7, 5000, "expanding"])
def test_long_data_are_split_between_threads_without_a_seam(window):
    data = series(rows=70_000)
    result = tf.fit_rolling("y ~ t + v", data, window=window)
    assert not np.isnan(result.stderr[5000:]).any()
    for row in [*range(5000, 70_000, 1613), *range(35_000, 35_006), 37_499, 37_500, 69_999]:
        first = 0 if window == "expanding" else row + 1 - window
        assert_equals_fit(result, row, "y ~ t + v", data[first : row + 1])


@pytest.mark.parametrize("batch", [None, 33])
def test_groups_keep_their_rows_in_place(batch):
    data = series().with_columns(g=pl.when(pl.int_range(260) % 50 > 0).then("g")).with_row_index()
    result = tf.fit_rolling("y ~ t + f", data.iter_slices(batch) if batch else data, window=25, by="g")
    assert result.table()["g"].to_list() == data["g"].to_list()
    assert np.isnan(result.coef[::50]).all()
    for key in range(3):
        rows = data.filter(pl.col("g") == key)
        assert np.isnan(result.coef[rows["index"][:24]]).all()
        for end in range(25, len(rows) + 1):
            assert_equals_fit(result, rows["index"][end - 1], "y ~ t + f", rows[end - 25 : end])


GAPPED = {"x": [1, 2, 4, None, None, None, None, 5, 7, 8], "y": [1, 3, 2, 5, 4, 6, 8, 7, 9, 12]}


@pytest.mark.parametrize(
    ("options", "fitted"),
    [
        ({"window": 4}, [3, 4, 5, 7, 8, 9]),
        ({"window": 4, "min_rows": 3}, [2, 3, 9]),
        ({"window": "expanding"}, [1, 2, 3, 4, 5, 6, 7, 8, 9]),
        ({"window": "expanding", "min_rows": 5}, [8, 9]),
        ({"window": 10**30, "min_rows": 5}, [8, 9]),
    ],
)
def test_which_rows_get_a_fit(options, fitted):
    assert np.flatnonzero(tf.fit_rolling("y ~ x", GAPPED, **options).rank).tolist() == fitted


def test_tables():
    result = tf.fit_rolling("y ~ x", GAPPED, window=4)
    assert result.nobs.tolist() == [1, 2, 3, 3, 2, 1, 0, 1, 2, 3]
    np.testing.assert_array_equal(result.table()["stderr[x]"], result.stderr[:, 1])
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["coef"][5] == [2, None]
    assert "2 windows with aliased terms" in repr(result)


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        ({}, {"window": "3d"}, OptionError, "number of rows"),
        ({}, {"window": 2.5}, OptionError, "whole number"),
        ({}, {"window": 1}, OptionError, "cannot fit 2 terms"),
        ({}, {"window": 3, "min_rows": 4}, OptionError, "min_rows"),
        ({}, {"window": 11}, DataError, "No window reaches 11 rows"),
        ({"x": [np.nan] * 10}, {"window": 3}, DataError, "10 have a missing value"),
        ({"x": [*range(9), np.inf]}, {"window": 3}, DataError, "inf in row 9"),
        ({"x": [], "y": []}, {"window": 3}, DataError, "no rows"),
    ],
)
def test_refusals(change, options, error, message):
    with pytest.raises(error, match=message):
        tf.fit_rolling("y ~ x", GAPPED | change, **options)
