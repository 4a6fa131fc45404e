import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import truefit as tf

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["y", "x", "z"])


def test_nested_models_get_the_f_test_of_statsmodels():
    formulas = ["y ~ x", "y ~ x * z"]
    both = tf.compare(*(tf.fit(formula, DATA) for formula in formulas), names=["a|b", "<i>"])
    small, large = (smf.ols(formula, DATA).fit() for formula in formulas)
    f, p, _ = large.compare_f_test(small)
    row = both.to_frame().iloc[1]
    assert (row["test_against"], row["test_f"], row["test_p"]) == ("a|b", pytest.approx(f), pytest.approx(p))
    assert f"{f:.6g}" in both.summary() and "\nx:z " in repr(both)
    assert "<i>" not in both.summary("html") and "a|b" not in both.summary("markdown") + both.summary("latex")


def test_models_that_are_not_nested_get_no_test():
    text = tf.compare(tf.fit("y ~ x", DATA), tf.fit("y ~ z", DATA)).summary()
    assert "against" not in text and "nested" in text


def test_refusals():
    m = tf.fit("y ~ x", DATA)
    for fits, names in (
        ((m,), None),
        ((m, 1), None),
        ((m, m), ["a", "a"]),
        ((m, tf.fit("y ~ x", DATA[1:])), None),
    ):
        with pytest.raises(tf.TruefitError):
            tf.compare(*fits, names=names)
