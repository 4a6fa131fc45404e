"""Which method a set of options leads to, and which sets are refused."""

import numpy as np
import pytest

import truefit as tf
from truefit.errors import OptionError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3)) * [1, 1e3, 1e-3] + [0, 1e6, 0]
Y = X[:, 0] ** 2 + 1e-3 * X[:, 1] + RNG.normal(size=80)


@pytest.mark.parametrize("penalty", [tf.Ridge(30), tf.Ridge(30, standardize=False), tf.Ridge()])
def test_ridge_by_descent_reaches_the_closed_form(penalty):
    m, want = tf.fit_xy(X, Y, penalty=penalty, solver="gd"), tf.fit_xy(X, Y, penalty=penalty)
    np.testing.assert_allclose(m.predict(X), want.predict(X), atol=1e-5)
    assert "ridge" in m.estimate.solution.method and np.isnan(m.stderr).all()


def test_a_chosen_degree_by_descent():
    m, want = tf.fit_xy(X, Y, degree="auto", solver="sgd"), tf.fit_xy(X, Y, degree="auto")
    assert m.terms == want.terms and m.mse == pytest.approx(want.mse, rel=0.02)


@pytest.mark.parametrize("penalty", [tf.Ridge(3), tf.Lasso(0.1), tf.ElasticNet(0.1, positive=True)])
def test_an_update_equals_the_whole_fit(penalty):
    m = tf.fit_xy(X[:30], Y[:30], penalty=penalty).update(X[30:], Y[30:])
    np.testing.assert_allclose(m.coef, tf.fit_xy(X, Y, penalty=penalty).coef, rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": tf.Lasso(1), "solver": "gd"}, "smooth"),
        ({"penalty": tf.Ridge(1, positive=True), "solver": "adam"}, "smooth"),
        ({"cv": 5}, "nothing to choose"),
        ({"penalty": tf.Ridge(1), "cv": 5}, "nothing to choose"),
    ],
)
def test_conflicts_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        tf.fit_xy(X, Y, **options)
