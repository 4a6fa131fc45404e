"""The formula language, with formulaic as the oracle."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import truefit as tf
from truefit.errors import FormulaError, LimitError

rng = np.random.default_rng(0)
ROWS = 400
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=ROWS),
        "x": rng.uniform(1, 3, ROWS),
        "z": rng.normal(size=ROWS),
        "unit price": rng.uniform(1, 2, ROWS),
        "k": rng.choice([10, 2, 3], ROWS),
        "a": rng.choice(["q", "p", "r"], ROWS),
        "b": rng.choice(["v", "u"], ROWS),
        "ordered": pd.Categorical(rng.choice(["low", "high"], ROWS), ["low", "high"]),
    }
)
FACTORS = [
    *("x", "z", "`unit price`", "a", "b", "ordered", "C(k)", "C(k, contr.treatment(3))", "log(x)", "sqrt(x)"),
    *(
        "I(z**2)",
        "I(x*z+1)",
        "center(z)",
        "scale(`unit price`)",
        "poly(z, 2)",
        "poly(x,2,raw=True)",
        "sin(z)",
    ),
]
right_sides = st.recursive(
    st.sampled_from(FACTORS),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([" + ", " + ", " * ", ":", " - ", " / "]), inner).map("".join),
        st.tuples(inner, inner).map(lambda pair: f"({pair[0]} + {pair[1]})"),
        st.lists(st.sampled_from(FACTORS), min_size=2, max_size=3, unique=True).map(
            lambda terms: f"({' + '.join(terms)})**2"
        ),
    ),
    max_leaves=4,
)


def assert_matches_formulaic(formula):
    y, x = formulaic.model_matrix(
        formula, DATA, context={"log1p": np.log1p, "sqrt": np.sqrt, "sin": np.sin, "cos": np.cos}
    )
    if not 0 < x.shape[1] < 120:
        reject()
    m = tf.fit(formula, DATA)
    assert m.terms == list(x.columns)
    kept = x.to_numpy(float)[:, ~np.isnan(m.coef)]
    assert m.rank == np.linalg.matrix_rank(x.to_numpy(float))
    np.testing.assert_allclose(kept @ m.coef[~np.isnan(m.coef)], m.predict(DATA), atol=1e-7)
    np.testing.assert_allclose(
        kept @ np.linalg.lstsq(kept, y.to_numpy()[:, 0])[0], m.predict(DATA), atol=1e-7
    )


@settings(max_examples=150)
@given(st.sampled_from(["", "", "0 + ", "-1 + "]), right_sides)
def test_generated_formulas_agree_with_formulaic(start, right):
    assert_matches_formulaic(f"y ~ {start}{right}")


@pytest.mark.parametrize(
    "formula",
    [
        "log1p(x) ~ exp(z) + cos(z) + log10(`unit price`)",
        "scale(y) ~ I(center(x)**2) + x:center(x)",
        "y ~ I(scale(x) + scale(z)) + exp(center(z))",
        "y ~ 1",
        "y ~ . - k",
        "y ~ {x + z} + np.log(x) + I(z > 0) + I(x**2 / 100)",
        "y ~ C(a, levels=['r', 'q', 'p']) + C(b, Treatment('v'))",
        "y ~ (x + z + a)^3",
    ],
)
def test_chosen_formulas_agree_with_formulaic(formula):
    assert_matches_formulaic(formula)


def test_degree_and_interactions():
    assert tf.fit("y ~ x + a + z", DATA, degree=2).terms == [
        *("Intercept", "x", "x^2", "a[T.q]", "a[T.r]", "z", "z^2")
    ]
    assert tf.fit("y ~ x + z", DATA, interactions=True).terms == ["Intercept", "x", "z", "x:z"]
    m = tf.fit("y ~ x + z", DATA, degree=3, interactions=True)
    assert m.terms[7:] == ["x:z", "x^2:z", "x:z^2"]
    spelt = "y ~ x + I(x^2) + I(x^3) + z + I(z^2) + I(z^3) + x:z + I(x^2):z + x:I(z^2)"
    np.testing.assert_allclose(m.coef, tf.fit(spelt, DATA).coef, rtol=1e-13)


def test_booleans_are_factors_and_may_be_the_response():
    data = {"flag": DATA.z > 0, "y": DATA.y}
    m = tf.fit("y ~ flag", data)
    assert m.terms == ["Intercept", "flag[T.True]"]
    assert m.predict({"flag": True}) == pytest.approx(DATA.y[DATA.z > 0].mean())
    assert tf.fit("flag ~ 1", data).coef == pytest.approx((DATA.z > 0).mean())


def test_names_that_python_would_not_accept():
    data = {"yield": DATA.x, "Solar.R": DATA["unit price"], "größe": DATA.z}
    assert tf.fit("log(yield) ~ log(Solar.R) + größe", data).terms[1:] == ["log(Solar.R)", "größe"]


def test_center_and_poly_ignore_precision_weights_and_rows_left_out():
    weights = np.where(np.arange(ROWS) < 100, 0, DATA.x)
    y, x = formulaic.model_matrix("y ~ center(x) + poly(z, 2)", DATA[100:])
    root = np.sqrt(weights[100:, None])
    want = np.linalg.lstsq(x.to_numpy() * root, y.to_numpy() * root)[0][:, 0]
    np.testing.assert_allclose(tf.fit("y ~ center(x) + poly(z, 2)", DATA, weights=weights).coef, want)


def test_dates_have_a_slope_per_day():
    when = np.datetime64("2024-01-01") + np.arange(50) * np.timedelta64(6, "h")
    m = tf.fit("y ~ when", {"when": when, "y": 5 + 0.5 * np.arange(50)})
    assert m.coef[1] == pytest.approx(2, rel=1e-14)
    assert m.predict({"when": ["2024-01-02"]}) == pytest.approx(7, rel=1e-14)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x**2", r"I\(x\*\*2\)"),
        ("y ~ x + `unit price`^2", r"I\(`unit price`\*\*2\)"),
        ("y ~ unit price", "back-quotes|Did you mean"),
        ("y ~ orderd", "Did you mean 'ordered'"),
        ("y ~ . - orderd", "Did you mean 'ordered'"),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ x +", "ends too soon"),
        ("y ~ log(x", "never closed"),
        ("y x", "response ~ predictors"),
        ("y + z ~ x", "One response"),
        ("y ~ y + x", "also a predictor"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ poly(x, degre=2)", "Did you mean 'degree'"),
        ("y ~ poly(k, 3)", "more than 3 different values of k"),
        ("y ~ C(a, base='s')", "baseline 's'"),
        ("y ~ C(a, levels=['p', 'q'])", "category 'r'"),
        ("y ~ log(z)", r"log\(z\) has no finite value in row \d+, where column 'z' is -"),
        ("y ~ log(a)", "'a'"),
        ("a ~ x", "'a'"),
    ],
)
def test_mistakes_are_explained(formula, words):
    with pytest.raises(tf.TruefitError, match=words):
        tf.fit(formula, DATA)


@pytest.mark.parametrize(
    "code", ["open('{}', 'w')", "I(x.tofile('{}'))", "I((lambda: open('{}', 'w'))())", "I([x for x in '{}'])"]
)
def test_nothing_is_executed(tmp_path, code):
    with pytest.raises(FormulaError):
        tf.fit("y ~ " + code.format(tmp_path / "made"), DATA)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "right",
    [
        "(" * 500 + "x" + ")" * 500,
        "I(" + "-" * 3000 + "x)",
        "I(x" + " + x" * 5000 + ")",
        "x + " * 60_000 + "x",
    ],
    ids=["brackets", "signs", "sum", "length"],
)
def test_oversized_formulas_are_refused(right):
    with pytest.raises(LimitError):
        tf.fit(f"y ~ {right}", DATA)


def test_oversized_models_are_refused():
    wide = {f"x{index}": DATA.x for index in range(100)} | {"y": DATA.y}
    with pytest.raises(LimitError, match="46,897,636,623,981 terms"):
        tf.fit("y ~ .", wide, degree=10, interactions=True)
    for formula in ("y ~ .**5", "y ~ " + ":".join(list(wide)[:25]), "y ~ poly(x0, 99)"):
        with pytest.raises(LimitError):
            tf.fit(formula, wide)
    many = {"y": np.zeros(20_000), "g": np.arange(20_000) // 2, "a": np.arange(20_000) % 99}
    for formula in ("y ~ C(g)", "y ~ C(a):C(g % 101)"):
        with pytest.raises(LimitError):
            tf.fit(formula, many)


PIECES = [
    *"xzak.01+-*/:^()`'\",=[]{}~ 2",
    "**",
    "I(",
    "C(",
    "log(",
    "poly(",
    "scale(",
    "raw=True",
    "1e999",
    "\0",
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_a_fit_or_a_truefit_error(right):
    try:
        m = tf.fit(f"y ~ {right}", DATA[:40])
    except tf.TruefitError as error:
        assert str(error)
    else:
        assert np.isfinite(m.predict(DATA[:40])).all()
