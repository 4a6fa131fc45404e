"""`SGDRegressor` against scikit-learn's own, and against the exact optimum of its objective."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import truefit as tf
from truefit.errors import ConvergenceError, OptionError
from truefit.sklearn import SGDRegressor

# scikit-learn's own SGDRegressor fails these too: a repeated row is not the same steps as a heavier one.
EXCUSED = {f"check_sample_weight_equivalence_on_{kind}_data": "stochastic" for kind in ("dense", "sparse")}
IN_ORDER = {"max_iter": 4, "tol": None, "shuffle": False}


def scaled(count=80, size=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, size))
    return X, X @ rng.normal(size=size) + 1 + 0.3 * rng.normal(size=count), rng.uniform(0, 2, count)


def raw_units(count=600):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(count, 4)) * (700, 1.5, 25, 3e6) + (1800, 4, 1970, 1.7e9)
    X[:, 1] += X[:, 0] / 700
    return X, X @ (150, 9000, 800, 0.01) + 2e4 * rng.normal(size=count)


def wide(count=1500, size=300):
    rng = np.random.default_rng(2)
    X = sparse.random_array((count, size), density=0.03, rng=rng, format="csr")
    return X, X @ rng.normal(size=size) + 0.1 * rng.normal(size=count)


def mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("settings", [{}, {"penalty": "elasticnet"}])
def test_check_estimator(settings):
    check_estimator(SGDRegressor(**settings), expected_failed_checks=EXCUSED)


def test_the_arguments_are_scikit_learns():
    assert SGDRegressor().get_params() == {**linear_model.SGDRegressor().get_params(), "degree": 1}


@pytest.mark.parametrize(
    "settings",
    [
        {"eta0": 0.02},
        {"power_t": 0.5, "penalty": None, "fit_intercept": False},
        {"learning_rate": "constant", "penalty": "l1", "alpha": 0.1},
        {"learning_rate": "constant", "penalty": "elasticnet", "alpha": 0.1, "loss": "huber"},
        {"learning_rate": "constant", "loss": "squared_epsilon_insensitive", "average": 100},
        {"learning_rate": "optimal", "loss": "epsilon_insensitive", "alpha": 0.1},
        {"learning_rate": "pa1", "loss": "epsilon_insensitive", "penalty": None},
        {"learning_rate": "pa2", "loss": "epsilon_insensitive", "penalty": None, "eta0": 1},
        {"learning_rate": "constant", "tol": 1e-3, "max_iter": 99, "early_stopping": True, "random_state": 3},
    ],
)
def test_a_chosen_learning_rate_gives_scikit_learns_iterates(settings):
    X, y, w = scaled()
    theirs = linear_model.SGDRegressor(**IN_ORDER | settings).fit(X, y, sample_weight=w)
    for matrix in (X, sparse.csr_array(X)):
        ours = SGDRegressor(**IN_ORDER | settings).fit(matrix, y, sample_weight=w)
        assert_allclose(ours.coef_, theirs.coef_, rtol=1e-9)
        assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-9)
        assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize("rate", ["constant", "adaptive"])
def test_it_stops_when_scikit_learn_does(rate):
    X, y, _ = scaled()
    ours, theirs = (
        kind(learning_rate=rate, shuffle=False).fit(X, y)
        for kind in (SGDRegressor, linear_model.SGDRegressor)
    )
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-9)


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
def test_wide_sparse_steps_are_scikit_learns(penalty):
    X, y = wide()
    settings = {**IN_ORDER, "eta0": 0.2, "alpha": 1e-3, "penalty": penalty, "fit_intercept": False}
    theirs = linear_model.SGDRegressor(**settings).fit(X, y)
    assert_allclose(SGDRegressor(**settings).fit(X, y).coef_, theirs.coef_, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("average", [False, True])
def test_partial_fit_goes_on_where_it_stopped(average):
    X, y, _ = scaled()
    settings = {"eta0": 0.02, "average": average, "shuffle": False}
    pieces = SGDRegressor(**settings).partial_fit(X[:30], y[:30])
    pieces = pickle.loads(pickle.dumps(pieces)).partial_fit(X[30:], y[30:])
    whole = SGDRegressor(max_iter=1, tol=None, **settings).fit(X, y)
    assert_allclose(pieces.predict(X), whole.predict(X), rtol=1e-12)
    assert pieces.t_ == whole.t_ == 81


@pytest.mark.parametrize("alpha", [1e-4, 30])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_defaults_reach_the_optimum_of_the_penalised_objective(alpha, convert):
    X, y = raw_units()
    w = np.random.default_rng(0).integers(0, 9, len(y))
    best = linear_model.Ridge(alpha * len(y), solver="svd").fit(X, y, w)
    ours = SGDRegressor(alpha=alpha).fit(convert(X), y, sample_weight=w)
    costs = [np.mean(w * (m.predict(X) - y) ** 2) + alpha * m.coef_ @ m.coef_ for m in (ours, best)]
    assert_allclose(*costs, rtol=1e-3)
    assert_allclose(ours.predict(X), X @ ours.coef_ + ours.intercept_, rtol=1e-12)
    assert "stochastic gradient descent" in str(ours.summary())


@pytest.mark.parametrize(
    "settings",
    [
        {"penalty": "l1"},
        {"penalty": "elasticnet"},
        {"average": True},
        {"early_stopping": True},
        {"loss": "squared_epsilon_insensitive"},
        {"loss": "huber", "penalty": None},
        {"loss": "epsilon_insensitive", "penalty": None},
    ],
)
@pytest.mark.parametrize("units", [1, 1e-9])
def test_default_steps_suit_raw_units(settings, units):
    X, y = raw_units()
    y = y * units
    settings = {"alpha": 1e-4 * units, "epsilon": 0.1 * units, **settings}
    assert mse(SGDRegressor(**settings).fit(X, y), X, y) < 1.03 * tf.fit_xy(X, y).mse


@pytest.mark.parametrize("step", [1, 50])
def test_partial_fit_suits_raw_units(step):
    (X, y), model = raw_units(3000), SGDRegressor()
    for start in range(0, len(y), step):
        model.partial_fit(X[start : start + step], y[start : start + step])
    assert mse(model, X, y) < 1.1 * tf.fit_xy(X, y).mse
    with pytest.raises(OptionError, match="nothing to summarise"):
        model.summary()


def test_default_steps_keep_the_meaning_of_the_penalty():
    X, y, _ = scaled(2000)
    X = X * (1, 10, 0.1, 1) + 5
    settings = {"alpha": 0.2, "l1_ratio": 0.5}
    best = linear_model.ElasticNet(tol=1e-10, **settings).fit(X, y)
    assert_allclose(SGDRegressor(penalty="elasticnet", **settings).fit(X, y).coef_, best.coef_, atol=0.01)


def test_huber_resists_outliers():
    X, y, _ = scaled(500)
    y[:25] += 100

    def cost(beta):
        size = np.abs(X @ beta[:-1] + beta[-1] - y)
        return np.mean(np.where(size < 0.1, size**2 / 2, 0.1 * (size - 0.05)))

    model = SGDRegressor(loss="huber", penalty=None).fit(X, y)
    assert_allclose([*model.coef_, *model.intercept_], optimize.minimize(cost, np.zeros(5)).x, atol=0.03)


def test_wide_sparse_defaults():
    X, y = wide()
    best = linear_model.Ridge(1e-4 * len(y), tol=1e-10).fit(X, y)
    costs = [mse(m, X, y) + 1e-4 * m.coef_ @ m.coef_ for m in (SGDRegressor().fit(X, y), best)]
    assert_allclose(*costs, rtol=0.05)


@pytest.mark.parametrize("settings", [{}, {"penalty": "l1"}])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_degree(settings, convert):
    X, _, _ = scaled(2000, 2)
    y = 3 * X[:, 0] - X[:, 1] ** 2
    model = SGDRegressor(degree=2, **settings).fit(convert(X), y)
    assert_allclose(model.coef_, [3, 0, 0, -1], atol=0.01)
    assert_allclose(model.sparsify().predict(convert(X)), y, atol=0.05)
    assert model.densify().coef_.shape == (4,)


@pytest.mark.parametrize("settings", [{}, {"eta0": 0.02}])
def test_warm_start_is_a_given_start(settings):
    X, y, _ = scaled()
    warm = SGDRegressor(warm_start=True, **IN_ORDER, **settings).fit(X, y)
    cold = SGDRegressor(**IN_ORDER, **settings).fit(X, y)
    given = SGDRegressor(**IN_ORDER, **settings).fit(X, y, cold.coef_, cold.intercept_)
    assert_array_equal(warm.fit(X, y).coef_, given.coef_)
    assert (given.coef_ != cold.coef_).any()
    with pytest.raises(OptionError, match="coef_init"):
        cold.fit(X, y, coef_init=[1.0])


def test_failing_to_converge_is_never_silent():
    X, y = raw_units()
    with pytest.raises(ConvergenceError, match="diverged"):
        SGDRegressor(eta0=0.001).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="diverged"):
        SGDRegressor(eta0=0.001).partial_fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        SGDRegressor(max_iter=1, tol=1e-9).fit(X, y)


def test_in_a_parallel_search():
    X, y, _ = scaled(200)
    pipeline = make_pipeline(StandardScaler(), SGDRegressor())
    search = GridSearchCV(pipeline, {"sgdregressor__alpha": [1e-4, 10]}, n_jobs=2, error_score="raise")
    assert search.fit(X, y).best_params_ == {"sgdregressor__alpha": 1e-4}
