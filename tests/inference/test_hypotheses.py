import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import truefit as tf
from truefit import fit
from truefit.inference.comparison import compare_models

rng = np.random.default_rng(4)
DATA = pd.DataFrame(rng.normal(size=(60, 4)), columns=list("abcy")).assign(
    k=rng.choice(list("pqr"), 60), j=rng.choice(list("uv"), 60), w=rng.uniform(1, 5, 60)
)


def compare(*formulas, **options):
    return compare_models([fit(formula, DATA, **options).estimate for formula in formulas])


@pytest.mark.parametrize("vcov", [None, "HC2"])
@pytest.mark.parametrize(
    ("text", "matrix", "values"),
    [
        ("a = b, 2*c + Intercept = 1", [[0, 1, -1, 0], [1, 0, 0, 2]], [0, 1]),
        ("a = b = c; a == c", [[0, 1, -1, 0], [0, 0, 1, -1]], [0, 0]),
        (["(a + `b`) / 2 - 1e-1 = -c * 3"], [[0, 0.5, 0.5, 3]], [0.1]),
    ],
)
def test_wald_matches_statsmodels(text, matrix, values, vcov):
    model = fit("y ~ a + b + c", DATA, vcov=vcov)
    want = smf.ols("y ~ a + b + c", DATA).fit(cov_type=vcov or "nonrobust").f_test((matrix, values))
    for got in (model.wald(text), model.wald(matrix, values)):
        assert_allclose(list(got.values()), [want.fvalue, len(matrix), 56, want.pvalue], rtol=1e-10)


def test_names_may_hold_symbols_and_a_factor_stands_for_its_columns():
    model = fit("y ~ `a = b, c` + I(a - b) + k", DATA.rename(columns={"c": "a = b, c"}))
    assert model.wald("a = b, c = I(a - b)") == model.wald([0, 1, -1, 0, 0])
    assert model.wald("k") == model.wald("k[T.q] = 0, k[T.r] = 0")
    assert_allclose(model.wald("k")["f"], model.anova(2)["f"][2])


@pytest.mark.parametrize(
    ("restrictions", "message"),
    [
        ("ab = 0", "no term 'ab'"),
        ("a * b = 0", "by a number"),
        ("a = 1, 2 * a = 3", "contradicts"),
        ("a = a", "nothing to test"),
        ("(a = 1", "closing bracket"),
        ("__import__('os')", "no term"),
        ("I(2 * a) = 0", "aliased"),
        ([[1, 0]], "each of the 4 terms"),
    ],
)
def test_bad_restrictions_are_explained(restrictions, message):
    with pytest.raises(tf.TruefitError, match=message):
        fit("y ~ a + b + I(2 * a)", DATA).wald(restrictions)


def test_type_two_on_an_unbalanced_three_way_design():
    table = fit("y ~ k * j * a", DATA, weights="w").anova(2)
    want = anova_lm(smf.wls("y ~ k * j * a", DATA, weights=DATA.w).fit(), typ=2)
    assert_allclose(table["f"][:-1], want.F[table["term"][:-1].to_list()], rtol=1e-9)


def test_nested_tests_match_statsmodels():
    formulas = ["y ~ 1", "y ~ a", "y ~ k + a + b", "y ~ b + a * k + j"]
    table = compare(*formulas, weights="w")
    fits = [smf.wls(formula, DATA, weights=DATA.w).fit() for formula in formulas]
    want = anova_lm(*fits)
    assert_allclose(table["test_sum_sq"], want.ss_diff)
    assert_allclose(table["test_f"], want.F)
    assert table["test_against"].tolist() == [-1, 0, 1, 2]


@pytest.mark.parametrize(
    ("first", "second", "df"),
    [
        ("y ~ poly(a, 2)", "y ~ a + I(a**2) + I(a**3)", 1),
        ("y ~ b + scale(a)", "y ~ a", 1),
        ("y ~ 0 + C(k, base='r')", "y ~ j * k", 3),
        ("y ~ 0 + a", "y ~ a", 1),
        ("y ~ a", "y ~ b + c", np.nan),
        ("y ~ a", "y ~ I(a**2) + b", np.nan),
        ("y ~ a", "y ~ 0 + a + b + c", np.nan),
        ("y ~ a", "y ~ center(a)", np.nan),
    ],
)
def test_nesting_is_judged_by_the_columns(first, second, df):
    table = compare(first, second, weights="w")
    assert_allclose(table["test_df"][1], df)
    assert_allclose(table["test_sum_sq"][1], np.ptp(table["rss"]) + 0 * df)


def test_matrices_that_share_only_names_are_not_nested():
    columns = DATA[["a", "b", "c"]].to_numpy()
    for chosen, against in ((slice(0, 2), 0), (slice(1, 3), -1)):
        fits = [tf.fit_xy(x, DATA.y).estimate for x in (columns[:, chosen], columns)]
        assert compare_models(fits)["test_against"][1] == against


@pytest.mark.parametrize(
    ("formula", "data", "weights", "message"),
    [
        ("b ~ a", DATA, None, "different responses"),
        ("y ~ a", DATA[:50], None, "different rows"),
        ("y ~ a", DATA, "w", "different weights"),
        ("y ~ a", DATA.assign(y=DATA.y + 1e-6), None, "different rows"),
    ],
)
def test_models_of_other_data_are_refused(formula, data, weights, message):
    with pytest.raises(tf.TruefitError, match=message):
        compare_models([fit("y ~ a", DATA).estimate, fit(formula, data, weights=weights).estimate])


def test_other_rows_with_the_same_responses_are_refused():
    data = DATA.assign(y=np.arange(60) % 2, a=DATA.a.mask(DATA.index == 2), b=DATA.b.mask(DATA.index == 4))
    with pytest.raises(tf.TruefitError, match="different rows"):
        compare_models([fit(formula, data).estimate for formula in ("y ~ a", "y ~ b")])
