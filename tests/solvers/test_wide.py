"""The route on the rows, where it differs from the route on moments."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn import linear_model as peer

import truefit as tf
from truefit.errors import DataError, OptionError
from truefit.solvers.penalised import wide


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(j, 1, 50) for j in range(210)}
    columns |= {"g": np.array(["a", *"bcd" * 16, "b"]), "w": rng.uniform(1, 2, 50)}
    columns["y"] = columns["x0"] * (columns["g"] == "c") + columns["x3"] + rng.normal(size=50)
    columns["x9"][0], columns["w"][7] = np.nan, 0  # the only row of level a is left out
    return pl.DataFrame(columns)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . + x0:g + I(x5**2)", "y ~ 0 + ."])
@pytest.mark.parametrize(
    "penalty", [tf.Ridge(5, factors={"g": 0}), tf.ElasticNet(0.1), tf.Lasso([0.1, 0.5, 2])]
)
def test_formulas_give_the_same_fit_on_both_routes(table, formula, penalty, monkeypatch):
    on_rows = tf.fit(formula, table, weights="w", penalty=penalty)
    in_batches = tf.fit(formula, [table[:2], table[2:]], weights="w", penalty=penalty)
    monkeypatch.setattr(wide, "NARROW", 1000)
    want = tf.fit(formula, table, weights="w", penalty=penalty)
    for m in (on_rows, in_batches):
        assert want.estimate.has_cross_products and not m.estimate.has_cross_products
        assert (m.terms, m.nobs) == (want.terms, 48)
        np.testing.assert_allclose(m.coef, want.coef, atol=1e-8)
        np.testing.assert_allclose(m.predict(table[1:]), want.predict(table[1:]), atol=1e-8)
        np.testing.assert_allclose([m.r2, m.sigma], [want.r2, want.sigma], rtol=1e-7)


def test_a_wide_fit_is_saved_but_not_updated(table, tmp_path):
    m = tf.fit("y ~ .", table, penalty=tf.Lasso(0.2))
    m.save(tmp_path / "m.json")
    np.testing.assert_array_equal(tf.load(tmp_path / "m.json").predict(table[1:]), m.predict(table[1:]))
    with pytest.raises(OptionError):
        m.update(table)


def test_no_penalty_gives_the_least_norm():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(20, 250)), rng.normal(size=20)
    x[1] = x[0]
    want = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(
        tf.fit_xy(x, y, penalty=tf.Ridge(0, standardize=False)).coef[1:], want, atol=1e-12
    )


def test_bad_values_are_named():
    x = np.random.default_rng(2).normal(size=(10, 300))
    x[4, 17] = np.inf
    for store in (np.asarray, sparse.csr_array):
        with pytest.raises(DataError, match=r"x17.*row 4"):
            tf.fit_xy(store(x), x[:, 0], penalty=tf.Lasso(1))
    with pytest.raises(DataError, match="No row can be used"):
        tf.fit_xy(x[:, 20:], np.full(10, np.nan), penalty=tf.Lasso(1))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (tf.Ridge(1, standardize=False), peer.Ridge(1, solver="sparse_cg", tol=1e-13)),
        (tf.Lasso(1e-3, standardize=False), peer.Lasso(1e-3, tol=1e-13, max_iter=10**5)),
        (tf.ElasticNet(1e-3, 0.1, standardize=False), peer.ElasticNet(1e-3, l1_ratio=0.1, tol=1e-13)),
    ],
)
def test_a_large_sparse_matrix_stays_sparse(ours, theirs):
    rng = np.random.default_rng(3)
    x = sparse.random_array((4_000, 20_000), density=1e-3, rng=rng, format="csr")
    y = x[:, :300] @ rng.normal(0, 3, 300) + rng.normal(0, 0.5, 4_000)
    tf.fit_xy(x, y, penalty=ours)  # compiles, outside the count
    tracemalloc.start()
    m = tf.fit_xy(x, y, penalty=ours)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(x.shape) / 4
    np.testing.assert_allclose(m.coef[1:], theirs.fit(x, y).coef_, atol=1e-7)


def test_cutting_the_search_short_keeps_the_best_alpha():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(100, 250))
    y = x[:, 0] + rng.normal(size=100)
    short = tf.fit_xy(x, y, penalty=tf.Lasso()).details
    tried = short["cv"]["alpha"]
    whole = tf.fit_xy(x, y, penalty=tf.Lasso(np.geomspace(tried[0], tried[0] / 1000, 100))).details
    assert len(tried) < 100 and short["alpha"] == pytest.approx(whole["alpha"])
