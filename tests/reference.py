"""Opening the outside reference data. The names are listed so that a lone clone skips each visibly."""

import json

import numpy as np

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    "Wampler1",
    "Wampler2",
    "Wampler3",
    "Wampler4",
    "Wampler5",
]
R_MODELS = [
    "boston_crim_deg1",
    "boston_crim_deg2",
    "boston_crim_deg3",
    "boston_all",
    "cars_line",
    "cars_no_intercept",
    "warpbreaks_interaction",
    "airquality_missing",
    "mtcars_factor",
    "mtcars_weighted",
    "mtcars_aliased",
    "prestige_log_predictor",
    "prestige_log_response",
]
CASES = [
    "mixed_scales",
    "epoch_millis",
    "year_cubic",
    "full_one_hot",
    "float32_offset",
    "integer_powers",
    "zero_weights",
    "r2_no_intercept",
    "sgd_raw_units",
    "sparse_mixed_scales",
    "ridge_near_duplicates",
    "predict_reordered_columns",
    "unseen_category",
    "missing_in_center",
    "stray_text",
]


def nist_set(shared, name):
    certified = json.loads((shared / "reference/nist/certified.json").read_text())[name]
    table = np.loadtxt(shared / "reference/nist" / certified["csv"], delimiter=",", skiprows=1)
    options = {key: certified["model"][key] for key in ("degree", "intercept")}
    return table[:, 1:], table[:, 0], options, certified


def r_model(shared, name):
    expected = json.loads((shared / "reference/r/expected.json").read_text())["models"][name]
    return shared / "reference/r" / expected["data"], expected


def case_named(shared, name):
    cases = json.loads((shared / "cases/cases.json").read_text())
    return next(case for case in cases if case["name"] == name), shared / "cases" / f"{name}.csv"
