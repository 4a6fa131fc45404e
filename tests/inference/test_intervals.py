import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import truefit as tf
from truefit import fit

rng = np.random.default_rng(5)
X = np.linspace(1, 10, 30)
NOISE = rng.normal(size=30)
DATA = pd.DataFrame({"x": X, "y": 2 * X + 0.05 * X**2 + 0.1 * NOISE, "w": 1 / X})


def test_a_weighted_fit_never_assumes_the_new_weights():
    model, new = fit("y ~ x", DATA, weights="w"), DATA[["x"]]
    with pytest.raises(tf.TruefitError, match="depends on its weight"):
        model.intervals(new)
    mean = model.intervals(new, "confidence", stderr=True)
    want = mean.fit + stats.t.ppf(0.975, 28) * np.sqrt(mean.stderr**2 + model.sigma**2 / DATA.w)
    for data, weights in [
        (DATA, None),
        (new, DATA.w),
        ([new[:7], new[7:]], list(DATA.w)),
        (new.assign(v=DATA.w), "v"),
    ]:
        assert_allclose(model.intervals(data, weights=weights).upper, want)
    for weights in (-1, [1, 2], np.ones(31), "nowhere"):
        with pytest.raises(tf.TruefitError):
            model.intervals(new, weights=weights)


def test_missing_and_unseen_rows_keep_their_place():
    model = fit("y ~ x + k", DATA.assign(k=["a", "b"] * 15))
    new = {"x": [2, np.nan, 11, 3], "k": ["a", "a", "b", "c"]}
    table = model.intervals(new, unseen="missing")
    assert np.isnan(table["lower"]).to_list() == [False, True, False, True]
    assert table["extrapolated"].to_list() == [False, False, True, False]
    assert len(model.intervals(DATA.assign(k="a")[:0])) == 0
    with pytest.raises(tf.TruefitError, match="'c'"):
        model.intervals(new)


def test_rows_that_break_an_alias_are_extrapolated():
    data = DATA.assign(feet=X / 0.3048)
    model = fit("y ~ x + feet", data)
    assert not model.intervals(data).extrapolated.any()
    assert model.intervals({"x": [3.0], "feet": [20.0]})["extrapolated"][0]


def test_a_line_gives_fiellers_interval():
    model, y = fit("y ~ x", DATA), np.array([5.0, 14.0, 40.0])
    table = model.inverse_predict(y, 0.9, replicates=3)
    (a, b), v, t2 = model.coef, model.covariance(), stats.t.ppf(0.95, 28) ** 2
    for row, gap in zip(table.to_dict("records"), y - a, strict=True):
        quadratic = [
            b * b - t2 * v[1, 1],
            -2 * (b * gap + t2 * v[0, 1]),
            gap**2 - t2 * (v[0, 0] + model.sigma**2 / 3),
        ]
        x = gap / b
        stderr = np.sqrt(model.sigma**2 / 3 + np.array([1, x]) @ v @ [1, x]) / b
        assert_allclose(
            [row["x"], row["lower"], row["upper"]], [x, *np.sort(np.roots(quadratic))], rtol=1e-11
        )
        assert_allclose(row["stderr"], stderr)
    assert table["extrapolated"].to_list() == [False, False, True]


@pytest.mark.parametrize(
    ("formula", "shift", "degree"),
    [
        ("y ~ x", 0, 3),
        ("y ~ x", 2000, 4),
        ("y ~ x", 1.7e9, 2),
        ("I(-y) ~ poly(x, 2)", 0, 1),
        ("log(y) ~ log(x)", 0, 1),
        ("y ~ I(1 / x)", 20, 2),
        ("y ~ sqrt(x + 1) + x", 0, 1),
        ("y ~ exp(-scale(x) / 9)", 0, 1),
        ("y ~ 0 + I(x**1.5)", 0, 1),
    ],
)
def test_the_limits_are_where_the_band_meets_y(formula, shift, degree):
    model = fit(formula, DATA.assign(x=X + shift), degree=degree, weights="w")
    x = shift + np.array([4.0, 7.5, 10.0])
    y = model.predict(x)
    table = model.inverse_predict(y, weights=0.2)
    assert_allclose(table["x"], x, rtol=1e-13)
    assert (table["lower"] < x).all() and (x < table["upper"]).all() and not table["extrapolated"].any()
    for side in ("lower", "upper"):
        band = model.intervals(table[side].to_numpy(), weights=0.2)
        assert_allclose(
            abs(band["fit"].to_numpy() - y), band["upper"] - band["fit"], rtol=1e-4 if shift > 1e6 else 1e-9
        )


def test_a_time_comes_back_as_a_time():
    data = DATA.assign(x=pd.date_range("2020-01-01", periods=30))
    model = fit("y ~ x", data, degree=2)
    table = model.inverse_predict(model.predict(data[10:11]))
    assert abs(table["x"][0] - data.x[10]) < pd.Timedelta("1ms") and 0 < table["stderr"][0] < 1


def test_hard_cases_are_stated():
    flat = fit("y ~ x", DATA.assign(y=NOISE - np.polyfit(X, NOISE, 1)[0] * X + 0.01 * X)).inverse_predict(
        [0, 9]
    )
    assert np.isinf(flat["lower"]).all() and np.isinf(flat["upper"]).all() and "no finite" in flat["note"][0]
    table = fit("y ~ x", DATA.assign(y=30 * X - X**2 + NOISE), degree=2).inverse_predict([1000, np.nan, 100])
    assert table["note"].to_list() == ["the curve does not reach this y", "y is missing", ""]
    assert np.isnan(table["x"]).to_list() == np.isnan(table["upper"]).to_list() == [True, True, False]
    for formula, message in [
        ("I((x - 4)**2) ~ w + x", "one numeric column"),
        ("I((x - 4)**2) ~ poly(x, 2)", r"turns near x = (3\.99|4\.00)"),
        ("y ~ sin(x)", "no inverse"),
    ]:
        with pytest.raises(tf.TruefitError, match=message):
            fit(formula, DATA).inverse_predict(3)
