"""NIST's certified problems, R's fits and the regression cases, with default settings."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import truefit as tf
from tests.oracles import digits
from tests.reference import CASES, NIST, R_MODELS, case_named, nist_set, r_model


@pytest.mark.parametrize("name", NIST)
def test_nist_reaches_the_float64_ceiling(shared, name):
    x, y, options, certified = nist_set(shared, name)
    ceiling = certified["exact_from_float64"]
    formula = f"y ~ {int(options['intercept'])} + ."
    from_file = tf.fit(formula, shared / "reference/nist" / certified["csv"], degree=options["degree"])
    for m in (tf.fit_xy(x, y, **options), from_file):
        assert digits(m.coef, certified["coef"]) >= ceiling["coef_min_lre"] - 0.5
        assert digits(m.stderr, certified["se"]) >= ceiling["se_min_lre"] - 0.5
        assert digits(m.sigma, certified["residual_sd"]) >= ceiling["residual_sd_lre"] - 0.5
        assert digits(m.r2, certified["r2"]) >= ceiling["r2_lre"] - 0.5


@pytest.mark.parametrize("name", NIST)
def test_nist_repeated_keeps_twelve_digits(shared, name):
    x, y, options, certified = nist_set(shared, name)
    m = tf.fit_xy(np.tile(x, (20_000, 1)), np.tile(y, 20_000), **options)
    assert digits(m.coef, certified["coef"]) >= 12


@pytest.mark.parametrize("name", R_MODELS)
def test_r_models(shared, name):
    path, want = r_model(shared, name)
    m = tf.fit(want["formula"], path, weights=want["weights"])
    assert (m.terms, m.nobs, m.rank) == (want["coef_names"], want["n"], want["rank"])
    np.testing.assert_allclose(m.coef, np.array(want["coef"], float), rtol=1e-9)
    np.testing.assert_allclose(m.stderr, np.array(want["se"], float), rtol=1e-9)
    np.testing.assert_allclose([m.r2, m.sigma], [want["r2"], want["sigma"]], rtol=1e-9)
    np.testing.assert_allclose(m.predict(want["predict"]["new"]), want["predict"]["fit"], rtol=1e-9)


def test_the_lists_name_all_the_reference_data(shared):
    assert set(NIST) == set(json.loads((shared / "reference/nist/certified.json").read_text()))
    assert set(R_MODELS) == set(json.loads((shared / "reference/r/expected.json").read_text())["models"])
    assert set(CASES) == {case["name"] for case in json.loads((shared / "cases/cases.json").read_text())}


def fit_case(case, data):
    options = {"weights": case.get("weights"), "degree": case.get("degree", 1), "solver": case.get("solver")}
    if "ridge_alpha" in case:
        options["penalty"] = tf.Ridge(case["ridge_alpha"], standardize=False)
    if case.get("sparse"):
        x = sparse.csr_array(data[case["features"]].to_numpy())
        return tf.fit_xy(x, data[case["target"]], names=case["features"]), x
    formula = case.get("formula") or f"{case['target']} ~ {' + '.join(case['features'])}"
    return tf.fit(formula, data, **options), data


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_cases(shared, name, as_frame):
    case, data = case_named(shared, name)
    expect, new = case["expect"], shared / "cases" / case.get("predict", "")
    if as_frame or case.get("sparse") or case.get("dtype") == "float32":
        data = pd.read_csv(data)
        data = data.astype(np.float32) if case.get("dtype") == "float32" else data
    if "error" in expect:
        with pytest.raises(tf.TruefitError) as error:
            fit_case(case, data)[0].predict(new)
        assert all(word in str(error.value) for word in expect["error"])
        return
    m, rows = fit_case(case, data)
    got = {"mse": m.mse, "r2": m.r2, "rank": m.rank, "n_used": m.nobs, "fitted_first5": m.predict(rows)[:5]}
    got |= {"coef": m.coef, "se": m.stderr, "predictions": m.predict(new) if "predict" in case else None}
    for key, want in expect.items():
        value = got[key]
        if isinstance(want, dict):
            value, want = [value[m.terms.index(term)] for term in want], list(want.values())
        np.testing.assert_allclose(value, want, rtol=case["rtol"], err_msg=key)
