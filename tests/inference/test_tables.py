from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import truefit as tf
from truefit import fit
from truefit.inference.comparison import compare_models
from truefit.inference.tables import aliases
from truefit.model.statistics import FitStatistics

rng = np.random.default_rng(3)
X, Z, NOISE = rng.normal(size=(3, 25))
DATA = pd.DataFrame({"x": X, "z": Z, "y": X + NOISE, "w": rng.uniform(1, 9, 25), "g": np.arange(25) % 5})
DEGENERATE = {
    "perfect": ("y ~ x", DATA.assign(x=np.arange(25), y=2 * np.arange(25) + 1)),
    "saturated": ("y ~ x + z", DATA[:3]),
    "one spare row": ("y ~ x + z", DATA[:4]),
    "constant": ("y ~ x", DATA.assign(y=3.0)),
    "intercept": ("y ~ 1", DATA),
    "rank 0": ("y ~ 0 + x", DATA.assign(x=0.0)),
    "huge": ("y ~ x", DATA.assign(y=DATA.y * 1e200, x=X * 1e100)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "g"}, {"lags": 1}], ids=str)
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_fits_are_quiet(name, options):
    formula, data = DEGENERATE[name]
    model = fit(formula, data, **options)
    metrics, table, tests = model.metrics(), model.coefficients(), model.residual_tests(data)
    rows, intervals = model.diagnostics(data), model.intervals(data)
    assert_allclose(rows.fitted + rows.residual, data.y)
    assert_allclose(rows.leverage.sum(), model.rank)
    assert len(model.anova(1)) == len(model.anova(2)) == len(model.vif()) + 1
    assert model.covariance().shape == (len(table),) * 2
    assert compare_models([fit("y ~ 1", data).estimate, model.estimate])["rank"][1] == model.rank
    assert np.isnan(intervals.lower).all() == (name == "saturated")
    assert np.isnan(tests["durbin_watson"]) == (name in ("perfect", "saturated", "constant"))
    if name == "perfect":
        assert metrics["f"] == np.inf and metrics["f_p"] == 0 and (table.p == 0).all()
    elif name in ("saturated", "constant", "intercept", "rank 0"):
        assert np.isnan(metrics["f"])


def test_aliases_name_what_explains_a_term():
    time = 1.7e9 + 1000 * X
    data = DATA.assign(t=time, hours=time / 3600, mix=1e-9 * X + Z, zero=0.0, five=5.0, shifted=Z + 3)
    assert aliases(fit("y ~ x + z + w + mix + zero + five + shifted", data).estimate) == {
        "mix": ["x", "z"],
        "zero": [],
        "five": ["Intercept"],
        "shifted": ["Intercept", "z"],
    }
    found = aliases(fit("y ~ z + t + hours", data).estimate)
    assert "t" in found["hours"] and "z" not in found["hours"]


def test_a_fit_that_is_not_classical_has_no_tests():
    estimate = fit("y ~ x", DATA).estimate
    model = FitStatistics(replace(estimate, solution=replace(estimate.solution, classical=False)))
    assert np.isnan(model.coefficients().drop("term", "estimate").to_numpy()).all()
    assert np.isnan(model.metrics()["f_p"])
    rows = model.diagnostics(DATA)
    assert rows.residual.notna().all() and rows.leverage.isna().all()
    for refused in (model.anova, model.vif, model.covariance, lambda: model.intervals(DATA)):
        with pytest.raises(tf.TruefitError, match="least-squares optimum"):
            refused()


def test_weighted_diagnostics_match_refitting_without_each_row():
    model = fit("y ~ x + z", DATA, weights="w")
    others = [fit("y ~ x + z", DATA.drop(row), weights="w") for row in DATA.index]
    misses = np.array([DATA.y[row] - other.predict(DATA)[row] for row, other in enumerate(others)])
    tests = model.residual_tests(DATA)
    assert_allclose(model.diagnostics(DATA).loo_residual, misses)
    assert_allclose([tests["press"], tests["loo_mse"]], DATA.w @ misses**2 / np.array([1, DATA.w.sum()]))
    fitted, columns = model.predict(DATA), sm.add_constant(DATA[["x", "z"]])
    koenker = 25 * sm.OLS(DATA.w * (DATA.y - fitted) ** 2, columns).fit().rsquared
    reset = sm.WLS(DATA.y, columns.assign(square=fitted**2), DATA.w).fit().pvalues["square"]
    assert_allclose([tests["breusch_pagan"], tests["reset_p"]], [koenker, reset])


@pytest.mark.parametrize("other", [DATA[:20], DATA.assign(y=NOISE)])
def test_diagnostics_refuse_other_rows(other):
    model = fit("y ~ x", DATA)
    for method in (model.diagnostics, model.residual_tests):
        with pytest.raises(tf.TruefitError, match="rows that the model was fitted to"):
            method(other)
