"""Every snippet of docs/mathematics.md agrees with the product, and every link leads to its function."""

import ast
import re
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import truefit as tf
from tests.oracles import digits, exact_least_squares, powers
from truefit.core.kernels import dd

PAGE = Path(__file__).parents[1] / "docs" / "mathematics.md"
TEXT = PAGE.read_text(encoding="utf-8")
SNIPPETS = re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)
TEXTBOOK = {"standardize": False, "step": 0.05}


@pytest.fixture(scope="module")
def page():
    names = {}
    for snippet in SNIPPETS:
        exec(snippet, names)
    return SimpleNamespace(**names)


def fit(page, **options):
    return tf.fit_xy(page.x, page.y, degree=2, **options)


def test_the_design_and_the_normal_equations(page):
    model = fit(page)
    assert_allclose(page.X @ model.coef, model.predict(page.x), rtol=1e-13)
    assert_allclose(2 * page.cost(model.coef), model.mse, rtol=1e-13)
    assert_allclose(page.gradient(model.coef), 0, atol=1e-13)
    assert_allclose([page.best, page.orthogonalised, page.refined], [model.coef] * 3, rtol=1e-11)
    assert_allclose([page.rss, page.refined_rss], model.mse * page.m, rtol=1e-10)
    assert_allclose(page.weighted, fit(page, weights=page.w).coef, rtol=1e-11)


def test_gradient_descent(page):
    model = fit(page, solver=tf.GradientDescent(iterations=50, **TEXTBOOK))
    assert_allclose([page.theta, page.on_moments, page.predicted], [model.coef] * 3, rtol=1e-11)
    assert_allclose(page.history, model.history, rtol=1e-11)
    assert_allclose(page.gap, (model.mse - fit(page).mse) / 2, rtol=1e-10)


@pytest.mark.parametrize(("name", "standardize"), [("limit", False), ("standardised_limit", True)])
def test_the_step_limit(page, name, standardize):
    limit = getattr(page, name)
    assert_allclose(
        fit(page, solver=tf.GradientDescent(0.999 * limit, standardize=standardize)).coef, page.best
    )
    with pytest.raises(tf.TruefitError, match=f"{limit:.3g}"):
        fit(page, solver=tf.GradientDescent(1.001 * limit, standardize=standardize))


def test_the_other_rules(page):
    in_order = {"iterations": 1, "shuffle": False, "standardize": False}
    rules = {
        "rolled": tf.Momentum(iterations=50, momentum=0.8, **TEXTBOOK),
        "stochastic": tf.SGD(step=0.01, **in_order),
        "adam": tf.Adam(step=0.05, batch_size=10, **in_order),
    }
    for name, rule in rules.items():
        assert_allclose(getattr(page, name), fit(page, solver=rule).coef, rtol=1e-11, err_msg=name)


def test_inverting_loses_the_digits_that_shifting_keeps(page):
    exact = exact_least_squares(powers(page.year, 3), page.level).coef
    assert digits(page.inverted, exact) < 4
    assert digits(page.shifted, exact) > 12
    assert digits(tf.fit_xy(page.year, page.level, degree=3).coef, exact) > 14


def test_the_error_free_sum(page):
    assert Fraction(page.high) + Fraction(page.low) == Fraction(1e16) + Fraction(1.25)
    ours = numba.njit(lambda a, b: dd.two_sum(a, b))
    for a, b in np.random.default_rng(0).normal(size=(20, 2)) * (1e9, 1):
        assert ours(a, b) == complex(*page.two_sum(a, b))


@pytest.mark.parametrize(("name", "target"), sorted(set(re.findall(r"\[`([\w.]+)`\]\((\S+?\.py)\)", TEXT))))
def test_a_link_leads_to_its_definition(name, target):
    node = ast.parse((PAGE.parent / target).read_text(encoding="utf-8"))
    for part in name.split("."):
        found = [child for child in node.body if getattr(child, "name", None) == part]
        assert found, f"{target} does not define {name}"
        node = found[0]
