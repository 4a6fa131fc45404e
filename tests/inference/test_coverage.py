"""95% intervals cover 95% of the time. For a longer run: python -m tests.inference.test_coverage 10000"""

import sys

import numpy as np
import pytest

from truefit import fit
from truefit.inference.inverse import inverse_table
from truefit.inference.tables import coefficient_table


def holds(table, row, value):
    return table["lower"][row] <= value <= table["upper"][row]


def slope_covered(x, noise, **options):
    data = {"x": x, "y": 1 + 2 * x + noise, "w": x**-2, "g": np.arange(len(x)) // 4}
    return holds(coefficient_table(fit("y ~ x", data, **options).estimate), 1, 2)


def classical(rng):
    return slope_covered(rng.uniform(1, 5, 8), rng.normal(size=8))


def weighted(rng):
    x = rng.uniform(1, 20, 10)
    return slope_covered(x, x * rng.normal(size=10), weights="w")


def hc3(rng):
    x = rng.normal(size=400)
    return slope_covered(x, x * rng.normal(size=400), vcov="HC3")


def clustered(rng):
    x, noise = rng.normal(size=(2, 300)).repeat(4, axis=1) + 0.5 * rng.normal(size=(2, 1200))
    return slope_covered(x, noise, cluster="g")


def weighted_prediction(rng):
    x = rng.uniform(1, 20, 11)
    y = 2 * x + x * rng.normal(size=11)
    model = fit("y ~ x", {"x": x[1:], "y": y[1:], "w": x[1:] ** -2}, weights="w")
    return holds(model.intervals(x[:1], weights=x[0] ** -2), 0, y[0])


def inverse(rng):
    x = np.append(rng.uniform(1, 9), np.linspace(0, 10, 9))
    y = x + 0.05 * x**2 + 0.2 * rng.normal(size=10) / np.sqrt([3, *[1] * 9])
    model = fit("y ~ x", {"x": x[1:], "y": y[1:]}, degree=2)
    return holds(inverse_table(model.estimate, y[0], replicates=3), 0, x[0])


RUNS = {classical: 1000, weighted: 1000, hc3: 1000, clustered: 1000, weighted_prediction: 600, inverse: 150}


def coverage(trial, runs):
    rng = np.random.default_rng(0)
    return np.mean([trial(rng) for _ in range(runs)])


@pytest.mark.parametrize(("trial", "runs"), RUNS.items())
def test_coverage(trial, runs):
    assert abs(coverage(trial, runs) - 0.95) < 2.8 * np.sqrt(0.95 * 0.05 / runs)


if __name__ == "__main__":
    for each in RUNS:
        print(each.__name__, coverage(each, int(sys.argv[1])), flush=True)
