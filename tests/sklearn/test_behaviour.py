"""Bad input, hand-set coefficients, `partial_fit`, `degree` and `summary`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import truefit as tf
from truefit.sklearn import ElasticNet, ElasticNetCV, Lasso, LassoCV, LinearRegression, Ridge, RidgeCV

INCREMENTAL = [LinearRegression(), LinearRegression(positive=True), Ridge(2.0), Lasso(0.1), ElasticNet(0.1)]
EVERY = [*INCREMENTAL, RidgeCV(), RidgeCV(cv=3), LassoCV(alphas=5), ElasticNetCV(alphas=5)]
rng = np.random.default_rng(0)
X, w = rng.normal(size=(40, 3)), rng.uniform(1, 900, 40)
Y = X @ [[1, 0.05], [-2, 0], [0.5, 3]] + rng.normal(size=(40, 2))
y = Y[:, 0]


def spoilt(values, bad):
    values = values.copy()
    values[7] = bad
    return values


@pytest.mark.parametrize("model", EVERY, ids=repr)
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("x", [X, np.tile(X, 70)], ids=["tall", "wide"])
def test_no_row_is_ever_dropped(model, bad, word, convert, x):
    model, good, wrong = clone(model), convert(x), convert(spoilt(x, bad))
    for weights in (None, spoilt(w, 0)):
        with pytest.raises(ValueError, match=f"Input X contains {word}"):
            model.fit(wrong, y, weights)
        with pytest.raises(ValueError, match=f"Input y contains {word}"):
            model.fit(good, spoilt(y, bad), weights)
    with pytest.raises(ValueError, match=f"Input sample_weight contains {word}"):
        model.fit(good, y, spoilt(w, bad))
    with pytest.raises(ValueError, match="Negative values"):
        model.fit(good, y, spoilt(w, -1))
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match=f"Input X contains {word}"):
        model.fit(good, y).predict(wrong)


def test_an_accepted_value_does_not_excuse_an_equal_one_of_another_type():
    Ridge(degree=2).fit(X, y)
    with pytest.raises(ValueError, match="'degree' parameter"):
        Ridge(degree=2.0).fit(X, y)


def test_what_cannot_be_honoured_is_refused():
    assert LinearRegression(tol=0.01).fit(X, y).rank_ == 3
    with pytest.raises(tf.TruefitError, match="cut off singular values"):
        LinearRegression(tol=0.01).fit(X * [1, 1, 1e-4], y)
    with pytest.raises(tf.TruefitError, match="multi-task"):
        Lasso.path(X, Y)
    with pytest.raises(tf.TruefitError, match="fit_intercept"):
        Lasso.path(X, y, fit_intercept=True)
    with pytest.raises(tf.TruefitError, match="warm_start"):
        Lasso(warm_start=True).fit(X, y).fit(X[:, :2], y)


def test_a_low_max_iter_stops_early_and_warm_starts_carry_on():
    alike, model = X + 3 * X[:, :1], Lasso(0.01, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        gaps = [model.fit(alike, y).dual_gap_ for _ in range(30)]
    assert model.n_iter_ == 1
    assert gaps[-1] < gaps[0] / 2


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_degree_equals_explicit_powers_and_predict_follows_the_attributes(degree, convert):
    expanded = (X[:, :, None] ** np.arange(1, degree + 1)).reshape(40, -1)
    model = Ridge(degree=degree).fit(convert(X), Y)
    assert_allclose(model.coef_, Ridge().fit(expanded, Y).coef_)
    for attribute in (np.empty(0), model.intercept_, model.coef_):
        attribute[:1] += 1
        assert_allclose(model.predict(convert(X)), expanded @ model.coef_.T + model.intercept_)
    with pytest.raises(tf.TruefitError, match="set by hand"):
        model.summary(target=0)
    unfitted = Ridge(degree=degree)
    unfitted.coef_, unfitted.intercept_ = model.coef_, model.intercept_
    assert_allclose(unfitted.predict(X), model.predict(X))


@pytest.mark.parametrize("model", INCREMENTAL, ids=repr)
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("turn", [0, 1])
def test_partial_fit_equals_fit_however_the_batches_come(model, degree, turn):
    model, x, weights = clone(model).set_params(degree=degree), X * [1, 1e-4, 1e4] + [2000, 0, 0], w.copy()
    for index, rows in enumerate(np.split(np.arange(40), [1, 3, 20, 21]), turn):
        if index % 2:
            weights[rows] = 1
            model.partial_fit(sparse.csr_array(x[rows]), Y[rows])
        else:
            model.partial_fit(x[rows], Y[rows], w[rows])
        with pytest.raises(ValueError, match="NaN"):
            model.partial_fit(spoilt(x, np.nan), Y)
    whole = clone(model).fit(x, Y, weights)
    assert_allclose(model.coef_, whole.coef_, rtol=1e-10)
    assert_allclose(model.predict(x), whole.predict(x), atol=1e-10)


def test_partial_fit_refuses_what_it_cannot_add():
    with pytest.raises(tf.TruefitError, match="2 targets"):
        Ridge().partial_fit(X, y).partial_fit(X, Y)
    with pytest.raises(tf.TruefitError, match="cannot change"):
        Ridge().partial_fit(X, y).set_params(degree=2).partial_fit(X, y)
    with pytest.raises(tf.TruefitError, match="wide"):
        Ridge().fit(wide := np.tile(X, 70), y).partial_fit(wide, y)


def test_results_are_float32_only_if_the_data_all_are():
    single = X.astype(np.float32)
    for response, dtype in ((y, np.float64), (y.astype(np.float32), np.float32)):
        model = LinearRegression().fit(single, response)
        assert model.coef_.dtype == model.predict(single).dtype == dtype
        want = LinearRegression().fit(single.astype(float), response.astype(float)).coef_
        assert_allclose(model.coef_, want.astype(dtype), rtol=1e-14)


def test_summary_is_that_of_fit_xy():
    frame = pd.DataFrame(X, columns=["age", "dose", "size"])
    assert LinearRegression(degree=2).fit(frame, y).summary() == tf.fit_xy(frame, y, degree=2).summary()
    several = Lasso(0.2).fit(frame, Y)
    alone = tf.fit_xy(frame, Y[:, 1], penalty=tf.Lasso(0.2, standardize=False))
    assert several.summary(target=1).replace("y1", "y") == alone.summary()
    with pytest.raises(tf.TruefitError, match="target=0 to target=1"):
        several.summary()
    assert "shortest" in LinearRegression().fit(frame.assign(y=frame.age), y).summary()


@pytest.mark.parametrize("model", EVERY, ids=repr)
def test_every_wide_fit_has_a_summary(model):
    assert "40 used" in clone(model).fit(sparse.csr_array(np.tile(X, 70)), y).summary()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_many_targets_are_predicted_in_the_shifted_basis_and_checked(bad):
    far = np.tile(np.round(X * 100), (60, 1)) + 1e14
    targets = (far - 1e14) @ np.arange(30).reshape(3, 10) / 7
    model = LinearRegression().fit(far, targets)
    assert_allclose(model.predict(far), targets, atol=1e-10)
    with pytest.raises(ValueError, match="Input X contains"):
        model.predict(spoilt(far, bad))
