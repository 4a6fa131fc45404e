"""Ridge, lasso and elastic net on every route, against scikit-learn and their optimality conditions."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn import linear_model as peer
from sklearn.preprocessing import StandardScaler

import truefit as tf
from truefit.errors import OptionError

TIGHT = {"tol": 1e-14, "max_iter": 10**6}
SHAPES = {"tall": (90, 7), "flat": (12, 30), "wide": (30, 260)}


def sample(shape, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(1, 1, shape) * (rng.random(shape) < 0.6) * rng.uniform(0.5, 4, shape[1])
    return x, 3 + x[:, :3] @ [1, -2, 0.5] + rng.normal(size=len(x)), rng.uniform(0.1, 30, len(x))


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("store", [np.asarray, csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_agrees_with_a_scikit_learn_pipeline(shape, store, intercept, standardize):
    x, y, w = sample(shape)
    scale = StandardScaler().fit(x, sample_weight=w).scale_ if standardize else np.ones(shape[1])
    common = {"standardize": standardize}
    for ours, theirs in [
        (tf.Ridge(20, **common), peer.Ridge(20)),
        (tf.Lasso(0.1, **common), peer.Lasso(0.1, **TIGHT)),
        (tf.ElasticNet(0.2, 0.3, **common), peer.ElasticNet(0.2, l1_ratio=0.3, **TIGHT)),
        (tf.Lasso(0.1, positive=True, **common), peer.Lasso(0.1, positive=True, **TIGHT)),
    ]:
        theirs.set_params(fit_intercept=intercept).fit(x / scale, y, w)
        m = tf.fit_xy(store(x), y, weights=w, intercept=intercept, penalty=ours)
        want = [theirs.intercept_] * intercept + list(theirs.coef_ / scale)
        np.testing.assert_allclose(m.coef, want, atol=1e-9)
        np.testing.assert_allclose(m.predict(store(x)), fitted := theirs.predict(x / scale), atol=1e-8)
        assert m.mse == pytest.approx(np.average((y - fitted) ** 2, weights=w), rel=1e-6)
        assert np.isnan(m.stderr).all()


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:sklearn")  # its constant column
@given(
    st.integers(0, 10**6),
    st.sampled_from(list(SHAPES.values())),
    st.sampled_from([0.0, 0.4, 1.0]),
    st.floats(-5, 0.5),
    st.booleans(),
)
def test_optimality_conditions_hold_with_awkward_columns(seed, shape, ratio, log_alpha, positive):
    x, y, w = sample(shape, seed)
    x[:, 4], x[:, 5], x[:, 6] = x[:, 0], 8.0, x[:, 1] + x[:, 2] + 1e-5 * x[:, 6]
    alpha, factors = 10**log_alpha, np.ones(shape[1])
    factors[1:3] = 0, 3
    penalty = tf.ElasticNet(alpha, ratio, factors={"x1": 0, "x2": 3}, positive=positive)
    m = tf.fit_xy(x, y, weights=w, penalty=penalty)
    scaler = StandardScaler().fit(x, sample_weight=w)
    slopes, residual = m.coef[1:] * scaler.scale_, y - m.coef[0] - x @ m.coef[1:]
    pull = scaler.transform(x).T @ (w * residual) / w.sum() - alpha * (1 - ratio) * factors * slopes
    bound, used = alpha * ratio * factors, slopes != 0
    assert abs(np.average(residual, weights=w)) < 1e-10
    assert slopes[5] == 0
    np.testing.assert_allclose(pull[used], (bound * np.sign(slopes))[used], atol=1e-10)
    assert ((pull if positive else np.abs(pull)) <= bound + 1e-10).all()
    assert not positive or (slopes >= 0).all()


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("penalty", [tf.Ridge(3), tf.Lasso(0.05), tf.ElasticNet(0.05)])
def test_standardised_fits_ignore_units_and_offsets(shape, penalty):
    x, y, _ = sample(shape)
    x, rng = np.round(x * 64), np.random.default_rng(1)
    scales, offsets = 2.0 ** rng.integers(-40, 40, shape[1]), rng.choice([0, 1.7e12], shape[1])
    plain, moved = tf.fit_xy(x, y, penalty=penalty), (x + offsets) * scales
    for store in (np.asarray, csr_array):
        m = tf.fit_xy(store(moved), y, penalty=penalty)
        np.testing.assert_allclose(m.coef[1:] * scales, plain.coef[1:], atol=1e-9)
        np.testing.assert_allclose(m.predict(store(moved)), plain.predict(x), atol=1e-8)


def test_alpha_zero_is_least_squares():
    x, y, _ = sample(SHAPES["tall"])
    plain = tf.fit_xy(x, y)
    for penalty in (tf.Ridge(0), tf.Lasso(0), tf.ElasticNet(0)):
        np.testing.assert_array_equal(tf.fit_xy(x, y, penalty=penalty).stderr, plain.stderr)
    theirs = peer.LinearRegression(positive=True).fit(x, y)
    np.testing.assert_allclose(tf.fit_xy(x, y, penalty=tf.Ridge(0, positive=True)).coef[1:], theirs.coef_)


def test_factors_name_terms_or_their_columns():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=60), "g": np.array(list("abc") * 20), "y": rng.normal(size=60)}
    m = tf.fit("y ~ x + g", data, penalty=tf.Lasso(100, factors={"g": 0}))
    np.testing.assert_allclose(np.delete(m.coef, 1), tf.fit("y ~ g", data).coef)
    m = tf.fit("y ~ x + g", data, penalty=tf.Lasso(100, factors={"g[T.c]": 1, "g": 0}))
    assert list(m.coef != 0) == [True, False, True, False]
    with pytest.raises(OptionError, match="Did you mean 'x'"):
        tf.fit("y ~ x", data, penalty=tf.Lasso(1, factors={"X": 0}))


@pytest.mark.parametrize("penalty", [tf.Ridge(1), tf.Lasso(1), tf.Ridge(), tf.Lasso()])
def test_nothing_to_explain_or_nothing_to_explain_it_with(penalty):
    x, y, _ = sample((20, 3))
    np.testing.assert_array_equal(tf.fit_xy(x, np.full(20, 2.5), penalty=penalty).coef, [2.5, 0, 0, 0])
    np.testing.assert_allclose(tf.fit_xy(np.ones((20, 1)), y, penalty=penalty).coef, [y.mean(), 0])
    np.testing.assert_allclose(tf.fit("y ~ 1", {"y": y}, penalty=penalty).coef, [y.mean()])


@pytest.mark.parametrize(
    "options",
    [
        tf.Ridge(np.float32(2), standardize=False),
        tf.Lasso(np.array([1, 2]), factors={"a": np.int64(0)}),
        tf.ElasticNet(None, [0.1, 1], positive=True),
        tf.CrossValidation(np.int64(3), groups=np.arange(4), rule="1se"),
    ],
)
def test_options_survive_json(options):
    assert type(options)(**json.loads(json.dumps(asdict(options)))) == options


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.Ridge(-1),
        lambda: tf.Ridge("1"),
        lambda: tf.Ridge(np.inf),
        lambda: tf.Lasso([]),
        lambda: tf.Lasso([1, np.nan]),
        lambda: tf.Lasso(1, factors=[1, 0]),
        lambda: tf.Lasso(1, factors={"x": -1}),
        lambda: tf.Lasso(1, standardize="no"),
        lambda: tf.ElasticNet(1, 1.5),
        lambda: tf.CrossValidation(1),
        lambda: tf.CrossValidation(rule="2se"),
        lambda: tf.CrossValidation(groups="g", ordered=True),
        lambda: tf.CrossValidation(ordered="date"),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(OptionError):
        make()
