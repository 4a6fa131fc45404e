"""Every field that R recorded for its 13 models."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest

from truefit import fit

MODELS = [
    *(f"boston_{name}" for name in ("crim_deg1", "crim_deg2", "crim_deg3", "all")),
    *(f"mtcars_{name}" for name in ("factor", "weighted", "aliased")),
    *("cars_line", "cars_no_intercept", "warpbreaks_interaction", "airquality_missing"),
    *("prestige_log_predictor", "prestige_log_response"),
]


def close(got, want):
    np.testing.assert_allclose(np.array(got, float), np.array(want, float), rtol=1e-9)


@pytest.fixture(params=MODELS)
def case(request, shared):
    models = json.loads((shared / "reference/r/expected.json").read_text())["models"]
    assert set(models) == set(MODELS)
    want = models[request.param]
    path = shared / "reference/r" / want["data"]
    return want, path, partial(fit, want["formula"], path, weights=want["weights"])


def test_coefficients_and_metrics(case):
    want, _, refit = case
    model = refit()
    table, metrics = model.coefficients(), model.metrics()
    assert table["term"].to_list() == want["coef_names"]
    assert np.isnan(model.coef).tolist() == want["aliased"]
    fields = {
        "estimate": "coef",
        "stderr": "se",
        "t": "t",
        "p": "p",
        "lower": "ci95_lower",
        "upper": "ci95_upper",
    }
    for ours, theirs in fields.items():
        close(table[ours], want[theirs])
    close(np.sqrt(model.covariance().diagonal()), want["se"])
    for name in ("sigma", "rss", "r2", "adj_r2", "loglik", "aic", "bic", "rank", "df_residual"):
        close(metrics[name], want[name])
    close([metrics[name] for name in ("f", "f_df1", "f_df2", "f_p")], list(want["f"].values()))
    counts = [want["n"], len(want["rows_dropped_missing"]), len(want["rows_zero_weight"])]
    assert [metrics[name] for name in ("nobs", "rows_missing", "rows_zero_weight")] == counts
    levels = [[str(level) for level in each.values] for each in model.estimate.design.levels]
    assert levels == [list(map(str, each)) for each in (want["factor_levels"] or {}).values()]


def test_robust_errors(case):
    want, _, refit = case
    for vcov, errors in want["robust_se"].items():
        close(refit(vcov=vcov).stderr, errors)
    if cluster := want["cluster"]:
        model = refit(cluster=cluster["by"])
        close(model.stderr, cluster["se"])
        assert model.metrics()["f_df2"] == cluster["n_clusters"] - 1
    if serial := want["newey_west"]:
        close(refit(lags=serial["lag"]).stderr, serial["se"])
        close(refit(lags=serial["lag"], vcov="HC1").stderr, serial["se_adjusted"])


def test_anova_and_inflation(case):
    want, _, refit = case
    model = refit()
    for kind, name in ((1, "anova_sequential"), (2, "anova_type2")):
        table = model.anova(kind)
        for column in ("df", "sum_sq", "f", "p"):
            close(table[column], want[name][column])
    if want["vif"]:
        table = model.vif()
        close(table["vif"], want["vif"]["vif"])
        for column in ("gvif", "df"):
            close(table.unique("term", maintain_order=True)[column], want["vif"][column])


def test_diagnostics(case):
    want, path, refit = case
    model = refit()
    table, tests = model.diagnostics(path), model.residual_tests(path)
    left_out = sorted(want["rows_dropped_missing"] + want["rows_zero_weight"])
    assert (table.filter(pl.col("fitted").is_nan())["row"] - 2).to_list() == left_out
    close(np.nanmean(table["residual"].to_numpy() ** 2), want["mse_train"])
    names = {"hat": "leverage", "rstandard": "standardized", "rstudent": "studentized"}
    first = dict(want["first5"])
    rows = first.pop("row")
    for name, values in first.items():
        close(table[names.get(name, name)][rows], values)
    close(tests["durbin_watson"], want["durbin_watson"])
    for form, name in (("studentized", "breusch_pagan"), ("original", "breusch_pagan_original")):
        if want["breusch_pagan"]:
            got = [tests[name], tests["breusch_pagan_df"], tests[f"{name}_p"]]
            close(got, list(want["breusch_pagan"][form].values()))


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_intervals(case, kind):
    want, _, refit = case
    want = want["predict"]
    table = refit().intervals(want["new"], kind, weights=1, stderr=True)
    fields = {"fit": "fit", "stderr": "se_fit", "lower": f"{kind}_lower", "upper": f"{kind}_upper"}
    for ours, theirs in fields.items():
        close(table[ours], want[theirs])
