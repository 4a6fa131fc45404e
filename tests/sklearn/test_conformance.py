"""The estimators inside scikit-learn's own machinery."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import truefit.sklearn as ours

NAMES = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"]
each_class = pytest.mark.parametrize("name", NAMES)
rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
y = X @ [3, -2, 0, 1] + 5 + rng.normal(size=60)


def tight(name, **options):
    model = getattr(linear_model, name)(**options)
    return model.set_params(tol=1e-13) if "selection" in model.get_params() else model


@each_class
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_every_estimator_check(name):
    check_estimator(getattr(ours, name)())
    check_dataframe_column_names_consistency(name, getattr(ours, name)())


@each_class
def test_takes_the_same_arguments_and_sets_the_same_attributes(name):
    def arguments(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    own, theirs = getattr(ours, name), getattr(linear_model, name)
    assert arguments(own)[:-1] == arguments(theirs)
    assert arguments(own.fit) == arguments(theirs.fit)
    fitted = own().fit(X, y)
    assert [key for key in vars(theirs().fit(X, y)) if key[0] != "_" and not hasattr(fitted, key)] == []


@each_class
def test_scores_the_same_in_a_pipeline(name):
    got, want = (
        cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=3)
        for model in (getattr(ours, name)(), tight(name))
    )
    np.testing.assert_allclose(got, want, rtol=1e-9)


def test_a_grid_search_in_two_processes_chooses_among_all_the_classes():
    def search(make, n_jobs):
        pipeline = make_pipeline(StandardScaler(), make("Ridge"))
        grid = {"ridge": [make(name) for name in NAMES], "ridge__fit_intercept": [True, False]}
        return GridSearchCV(pipeline, grid, cv=3, n_jobs=n_jobs, error_score="raise").fit(X, y)

    got, want = search(lambda name: getattr(ours, name)(), 2), search(tight, 1)
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (got, want)), rtol=1e-8)


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV", "ElasticNetCV"])
def test_routes_groups_to_the_splitter(name):
    metadata = {"groups": np.arange(60) % 7, "sample_weight": 1.0 + np.arange(60) % 3}
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        getattr(ours, name)(cv=GroupKFold(3)).fit(X, y, **metadata)
    with sklearn.config_context(enable_metadata_routing=True):
        got = getattr(ours, name)(cv=GroupKFold(3)).fit(X, y, **metadata)
        want = tight(name, cv=GroupKFold(3)).fit(X, y, **metadata)
    np.testing.assert_allclose(got.alpha_, want.alpha_)
    np.testing.assert_allclose(got.coef_, want.coef_, atol=1e-9)


def test_a_pickle_keeps_the_shifted_basis_and_can_take_more_rows():
    years = X[:, :1] + 2000
    model = pickle.loads(pickle.dumps(first := ours.LinearRegression(degree=5).fit(years[:40], y[:40])))
    np.testing.assert_array_equal(model.predict(years), first.predict(years))
    whole = ours.LinearRegression(degree=5).fit(years, y)
    np.testing.assert_allclose(model.partial_fit(years[40:], y[40:]).coef_, whole.coef_, rtol=1e-12)


def test_says_how_to_install_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import truefit.sklearn"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "MissingExtraError" in done.stderr
    assert ".[sklearn]" in done.stderr
