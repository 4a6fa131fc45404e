from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse

import truefit as tf
from truefit import fit
from truefit.inference.covariance import check_covariance

OPTIONS = [
    {},
    *({"vcov": f"HC{k}"} for k in range(4)),
    *({"cluster": name} for name in ("firm", "name", "day")),
    *({"lags": lags} for lags in (0, 2, 9)),
]


def sample(size, firms=12, seed=0):
    rng = np.random.default_rng(seed)
    firm, x = rng.integers(firms, size=size), rng.normal(size=size)
    frame = pd.DataFrame(
        {"x": x, "z": rng.normal(size=size), "k": rng.choice(list("abc"), size), "firm": firm}
    )
    return frame.assign(
        y=x + rng.normal(size=firms)[firm] + rng.normal(size=size) * (1 + abs(x)),
        w=rng.integers(0, 7, size),
        name=[f"firm {each}" for each in firm],
        day=pd.to_datetime(firm, unit="D"),
    )


def assert_same(a, b, a_data, b_data):
    assert_allclose(a.covariance(), b.covariance(), rtol=1e-9, atol=1e-15)
    counted = dict.fromkeys(["rows_missing", "rows_zero_weight", "vcov"], 0)
    assert a.metrics() | counted == pytest.approx(b.metrics() | counted, rel=1e-9)
    assert a.residual_tests(a_data) == pytest.approx(b.residual_tests(b_data), rel=1e-9)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_any_batches_give_the_same(options):
    data = sample(150)
    data.loc[[0, 40, 41, 42, 149], "x"] = np.nan
    edges = [0, 1, 3, 40, 43, 44, 90, 150]
    batches = [data.iloc[a:b] for a, b in pairwise(edges)]
    whole, parts = (fit("y ~ x * k", each, weights="w", **options) for each in (data, batches))
    assert_same(whole, parts, data, batches)
    assert_allclose(whole.diagnostics(data).iloc[:, 1:], whole.diagnostics(batches).iloc[:, 1:])


@pytest.mark.parametrize("options", [{"vcov": "HC3"}, {"cluster": "firm"}, {"cluster": "name"}, {"lags": 4}])
def test_dask_gives_the_same(options):
    import dask.dataframe as dd

    data = sample(200)
    parts = dd.from_pandas(data, npartitions=5)
    assert_same(fit("y ~ x + k", data, **options), fit("y ~ x + k", parts, **options), data, parts)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_frequencies_are_repeated_rows(options):
    data = sample(60)
    repeated = data.loc[data.index.repeat(data.w)]
    counted = fit("y ~ x + k", data, weights="w", frequency=True, **options)
    plain = fit("y ~ x + k", repeated, **options)
    assert_same(counted, plain, data, repeated)
    rows = counted.diagnostics(data).loc[repeated.index]
    assert_allclose(rows.iloc[:, 1:], plain.diagnostics(repeated).iloc[:, 1:], rtol=1e-9)
    assert_allclose(counted.intervals(data)["upper"], plain.intervals(data)["upper"])
    assert_allclose(counted.anova(2)["p"], plain.anova(2)["p"])
    assert_allclose(counted.vif()["gvif"], plain.vif()["gvif"])


@pytest.mark.parametrize("firms", [40, 90_000])
def test_many_runs_match_statsmodels(firms):
    data = sample(170_000, firms).assign(w=lambda frame: frame.w + 1)
    peer = smf.wls("y ~ x + z", data, weights=data.w)
    pairs = [
        ({"vcov": "HC3"}, ("HC3", None)),
        ({"cluster": "firm"}, ("cluster", {"groups": data.firm})),
        ({"lags": 6}, ("HAC", {"maxlags": 6})),
    ]
    for options, (kind, settings) in pairs:
        model, want = (
            fit("y ~ x + z", data, weights="w", **options),
            peer.fit(cov_type=kind, cov_kwds=settings),
        )
        assert_allclose(model.stderr, want.bse, rtol=1e-10)
        assert_allclose(model.metrics()["f"], want.fvalue, rtol=1e-9)


def test_long_identifiers_stay_apart():
    data = sample(100)
    want = fit("y ~ x", data, cluster="firm").stderr
    assert_allclose(fit("y ~ x", data.assign(firm=data.firm + 2**60), cluster="firm").stderr, want)


def test_a_cluster_is_needed_only_on_rows_used():
    data = sample(50).astype({"firm": float})
    data.loc[7, ["firm", "name"]] = np.nan
    for column in ("firm", "name"):
        with pytest.raises(tf.TruefitError, match=f"'{column}' is empty in row 7"):
            fit("y ~ x", data, cluster=column)
    data.loc[7, "x"] = np.nan
    assert_allclose(
        fit("y ~ x", data, cluster="firm").stderr, fit("y ~ x", data.drop(7), cluster="name").stderr
    )
    with pytest.raises(tf.TruefitError, match="one cluster"):
        fit("y ~ x", data.assign(firm=1), cluster="firm")


def test_too_few_clusters_give_no_joint_test():
    model = fit("y ~ x + z + k", sample(80, firms=3), cluster="firm")
    assert np.isnan(model.metrics()["f"]) and np.isfinite(model.stderr).all()


def test_a_row_of_leverage_one_changes_only_its_own_term():
    data = sample(40).assign(alone=np.arange(40) == 5)
    model, rest = fit("y ~ x + alone", data, vcov="HC3"), fit("y ~ x", data.drop(5), vcov="HC3")
    assert_allclose(model.stderr[:2], rest.stderr)
    assert model.stderr[2] > model.sigma and "leverage 1" in model.metrics()["vcov"]
    assert np.isnan(model.diagnostics(data)["cooks_distance"][5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("HC4", None, None), "Unknown vcov"),
        (("HC3", "g", None), "cannot be used with cluster"),
        (("classical", None, 2), "cannot be used with lags"),
        ((None, "g", 2), "either cluster or"),
        ((None, None, 1.5), "whole number"),
    ],
)
def test_options_are_checked(options, message):
    with pytest.raises(tf.TruefitError, match=message):
        check_covariance(*options)


def test_lags_have_a_default_and_a_limit():
    data = sample(100)
    assert_allclose(fit("y ~ x", data, vcov="newey-west").stderr, fit("y ~ x", data, lags=4).stderr)
    with pytest.raises(tf.TruefitError, match="less than the 100 rows"):
        fit("y ~ x", data, lags=100)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_many_columns_with_labels_as_an_array(layout):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(9000, 20)) * (rng.random((9000, 20)) < 0.2)
    y, w, firm = rng.normal(size=9000), rng.uniform(1, 3, 9000), rng.integers(60, size=9000)
    x[4000, 3] = np.nan
    peer = sm.WLS(y, sm.add_constant(x), w, missing="drop")
    model = tf.fit_xy(layout(x), y, weights=w, vcov="HC3")
    assert_allclose(model.stderr, peer.fit(cov_type="HC3").bse, rtol=1e-10)
    errors = peer.fit(cov_type="HC3").get_prediction(sm.add_constant(x)).se_mean
    assert_allclose(model.intervals(layout(x), "confidence", stderr=True)["stderr"], errors, rtol=1e-10)
    want = peer.fit(cov_type="cluster", cov_kwds={"groups": np.delete(firm, 4000)}).bse
    labels = np.char.add("firm ", firm.astype(str))
    assert_allclose(tf.fit_xy(layout(x), y, weights=w, cluster=labels).stderr, want, rtol=1e-10)
