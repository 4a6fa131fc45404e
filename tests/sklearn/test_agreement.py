"""On well-scaled data, every result is scikit-learn's once that is run to convergence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import truefit.sklearn as ours

PLAIN = [
    ("LinearRegression", {}),
    ("LinearRegression", {"positive": True}),
    ("Ridge", {"alpha": 3.0}),
    ("Lasso", {"alpha": 0.2}),
    ("ElasticNet", {"alpha": 0.2, "l1_ratio": 0.3, "positive": True}),
    ("RidgeCV", {"alphas": [0.1, 3.0, 100.0]}),
]


def make(rows=50, columns=6, targets=(), weighted=True):
    rng = np.random.default_rng(rows + columns)
    X = (rng.normal(size=(rows, columns)) + 0.5) * (rng.random((rows, columns)) < 0.7)
    y = X[:, :4] @ rng.normal(size=(4, *targets)) + 2 + rng.normal(size=(rows, *targets))
    return X, y, rng.uniform(0.5, 30, rows) if weighted else None


def agree(name, options, X, y, w, attributes=(), convert=np.asarray):
    theirs = getattr(linear_model, name)(**options)
    if "selection" in theirs.get_params():
        theirs.set_params(tol=1e-14, max_iter=100_000)
    got, want = getattr(ours, name)(**options).fit(convert(X), y, w), theirs.fit(X, y, w)
    for key in ("coef_", "intercept_", *attributes):
        assert np.shape(getattr(got, key)) == np.shape(getattr(want, key)), key
        assert_allclose(getattr(got, key), getattr(want, key), rtol=1e-9, atol=1e-10, err_msg=key)
    for new in (X[:5] + 1, sparse.csc_array(X[:5] + 1)):
        assert_allclose(got.predict(new), want.predict(new), rtol=1e-9, atol=1e-9, strict=True)
    return got, want


@pytest.mark.parametrize(("name", "options"), PLAIN)
@pytest.mark.parametrize("targets", [(), (1,), (3,), (70,)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_matrix])
def test_coefficients_and_their_shapes(name, options, targets, intercept, convert):
    agree(name, {**options, "fit_intercept": intercept}, *make(targets=targets), convert=convert)


@pytest.mark.parametrize(("name", "options"), [PLAIN[0], *PLAIN[2:]])
@pytest.mark.parametrize("shape", [(12, 30), (20, 260)])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_wide_data(name, options, shape, convert):
    agree(name, options, *make(*shape, targets=(2,)), convert=convert)


@pytest.mark.parametrize("shape", [(50, 6), (12, 30), (20, 260)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scale", [1, 1e3])
def test_rank_and_singular_values(shape, intercept, scale):
    X, y, w = make(*shape)
    X[:, 1], X[:, 2] = X[:, 0] * 2, X[:, 2] * scale
    agree("LinearRegression", {"fit_intercept": intercept}, X, y, w, ["rank_", "singular_"])


def test_a_scalar_weight_and_an_alpha_for_each_target():
    X, y, _ = make(targets=(3,))
    agree("Ridge", {"alpha": np.array([0.0, 5.0, 50.0])}, X, y, 2.5)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize(("targets", "apart"), [((), False), ((1,), False), ((3,), False), ((70,), True)])
@pytest.mark.parametrize("weighted", [True, False])
def test_leave_one_out(scoring, targets, apart, weighted):
    options = {
        "alphas": [30, 0.1, 3],
        "scoring": scoring,
        "alpha_per_target": apart,
        "store_cv_results": True,
    }
    data = make(targets=targets, weighted=weighted)
    agree("RidgeCV", options, *data, ["alpha_", "best_score_", "cv_results_"])


def test_leave_one_out_predicts_rows_of_weight_zero():
    X, y, w = make()
    w[:3] = 0
    model = ours.RidgeCV([2.0], scoring="r2", store_cv_results=True).fit(X, y, w)
    refits = [linear_model.Ridge(2.0).fit(X, y, w * (np.arange(50) != i)).predict(X)[i] for i in range(6)]
    assert_allclose(model.cv_results_[:6, 0], refits)


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(3), ShuffleSplit(3, random_state=0)])
@pytest.mark.parametrize("weighted", [True, False])
def test_folds(cv, weighted):
    for scoring in (None, "neg_median_absolute_error"):
        options = {"cv": cv, "scoring": scoring}
        agree("RidgeCV", options, *make(targets=(2,), weighted=weighted), ["alpha_", "best_score_"])
    data, shared = make(weighted=weighted), ["alpha_", "alphas_", "mse_path_"]
    agree("LassoCV", {"cv": cv, "alphas": 12, "positive": weighted}, *data, shared)
    for alphas in (8, [0.01, 1.0, 0.1]):
        options = {"cv": cv, "alphas": alphas, "l1_ratio": [0.2, 1.0]}
        agree("ElasticNetCV", options, *data, [*shared, "l1_ratio_"])


@pytest.mark.parametrize("name", ["Lasso", "LassoCV", "ElasticNet"])
def test_path(name):
    X, y, _ = make()
    got = getattr(ours, name).path(X, y, alphas=10, eps=0.01)
    want = getattr(linear_model, name).path(X, y, alphas=10, eps=0.01, tol=1e-14)
    for own, theirs in zip(got, want, strict=True):
        assert_allclose(own, theirs, atol=1e-10, strict=True)


def test_sparse_coef():
    got, want = agree("Lasso", {"alpha": 0.2}, *make())
    assert type(got.sparse_coef_) is type(want.sparse_coef_)
    assert_allclose(got.sparse_coef_.toarray(), want.sparse_coef_.toarray(), atol=1e-10)
