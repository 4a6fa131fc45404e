"""Ill-conditioned models against exact rational arithmetic."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from tests.oracles import digits, exact_least_squares, powers, rational
from truefit import fit
from truefit.inference.comparison import compare_models

CASES = {
    "years": (1990.0, 1.0, 4, 1.0),
    "timestamps": (1.7e9, 60.0, 3, 1e-9),
    "tiny": (3e-12, 1e-14, 2, 1e12),
}


def inverse(matrix):
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for k in range(size):
        rows[k] /= rows[k, k]
        rows -= np.outer(rows[:, k] * (np.arange(size) != k), rows[k])
    return rows[:, size:]


class Truth:
    def __init__(self, start, step, degree, unit):
        rng, t = np.random.default_rng(1), np.arange(30.0)
        y = unit * (100 + 3 * t + 0.05 * t**2 + rng.normal(size=30) * (1 + t / 10))
        self.degree, self.data = degree, {"x": start + step * t, "y": y, "g": np.arange(30) % 7}
        self.x, y = np.array(powers(self.data["x"], degree)).T, np.array(rational(y))
        self.bread = inverse(self.x.T @ self.x)
        self.coef = self.bread @ (self.x.T @ y)
        self.residual = y - self.x @ self.coef
        self.leverage = ((self.x @ self.bread) * self.x).sum(axis=1)
        self.variance = self.residual @ self.residual / (29 - degree)

    def fit(self, **options):
        return fit("y ~ x", self.data, **{"degree": self.degree} | options)

    @cache  # noqa: B019
    def covariance(self, option, value):
        if value is None:
            return self.bread * self.variance
        scores, rows = self.x * self.residual[:, None], np.arange(30)
        if option == "vcov":
            kernel = np.diag(1 / (1 - self.leverage) ** 2)
        elif option == "lags":
            kernel = np.maximum(value + 1 - abs(rows - rows[:, None]), 0) * Fraction(1, value + 1)
        else:
            kernel = (rows % 7 == rows[:, None] % 7) * Fraction(7 * 29, 6 * (29 - self.degree))
        return self.bread @ (scores.T @ kernel @ scores) @ self.bread


@pytest.fixture(scope="module", params=CASES)
def truth(request):
    return Truth(*CASES[request.param])


@pytest.mark.parametrize("option", [("vcov", None), ("vcov", "HC3"), ("lags", 3), ("cluster", "g")], ids=str)
def test_errors_intervals_and_tests(truth, option):
    model, covariance = truth.fit(**dict([option])), truth.covariance(*option)
    assert digits(model.stderr**2, covariance.diagonal()) > 12
    assert digits(model.covariance(), covariance) > 11
    new = np.append(truth.data["x"][::7], 2 * truth.data["x"][-1] - truth.data["x"][20])
    rows = np.array(powers(new, truth.degree)).T
    table = model.intervals(new, stderr=True)
    assert digits(table["stderr"] ** 2, ((rows @ covariance) * rows).sum(axis=1)) > 12
    assert table["extrapolated"].to_list() == [False] * 5 + [True]

    def wald(chosen):
        coef = truth.coef[chosen]
        return coef @ inverse(covariance[np.ix_(chosen, chosen)]) @ coef / len(chosen)

    assert digits(model.metrics()["f"], wald(list(range(1, truth.degree + 1)))) > 11
    assert digits(model.wald("x = x^2 = 0")["f"], wald([1, 2])) > 11
    assert digits(model.wald("Intercept, x, x^2")["f"], wald([0, 1, 2])) > 11
    assert digits(model.anova(2)["f"][:-1], [wald([k + 1]) for k in range(truth.degree)]) > 11
    table = compare_models([truth.fit(degree=1).estimate, model.estimate])
    assert digits(table["test_f"][1], wald(list(range(2, truth.degree + 1)))) > 11


def test_rows_and_inflation(truth):
    model = truth.fit()
    table = model.diagnostics(truth.data)
    assert digits(table["leverage"], truth.leverage) > 13
    assert digits(table["loo_residual"], truth.residual / (1 - truth.leverage)) > 10
    centred = truth.x - truth.x.sum(axis=0) / 30
    assert digits(model.vif()["vif"], ((centred**2).sum(axis=0) * truth.bread.diagonal())[1:]) > 12
    whole = fit(f"y ~ poly(x, {truth.degree}, raw=True)", truth.data).vif()
    assert digits(whole["gvif"], 1) > 10

    square = [value**2 for value in truth.x @ truth.coef]
    rss = exact_least_squares([*truth.x.T, square], truth.data["y"]).rss
    reset = (float(truth.residual @ truth.residual) - rss) / (rss / (28 - truth.degree))
    assert digits(model.residual_tests(truth.data)["reset"], reset) > 8


def test_robust_errors_when_the_fit_is_nearly_perfect():
    rng = np.random.default_rng(2)
    x = rng.normal(size=40)
    y = 1e9 * x + 1e-3 * rng.normal(size=40)
    rows, exact = np.array(powers(x, 1)).T, np.array(rational(y))
    bread = inverse(rows.T @ rows)
    scores = rows * (exact - rows @ bread @ rows.T @ exact)[:, None]
    want = (bread @ scores.T @ scores @ bread).diagonal()
    assert digits(fit("y ~ x", {"x": x, "y": y}, vcov="HC0").stderr ** 2, want) > 12
