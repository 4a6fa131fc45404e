"""The float64 tier must be used when it is enough, and only then."""

import math

import numpy as np
import pytest

import truefit as tf
from tests.oracles import digits, exact_least_squares
from truefit.core.block import Block


@pytest.fixture
def exact_passes(monkeypatch):
    """The sizes of the passes made wholly in double-double."""
    sizes, moments = [], Block.moments

    def spy(block, units, *args, **kwargs):
        sizes.extend([] if args or kwargs else [block.size])
        return moments(block, units, *args, **kwargs)

    monkeypatch.setattr(Block, "moments", spy)
    return sizes


def in_double_double(x, y, weights=None):
    """A stream is always summed in double-double."""
    table = {f"x{index}": column for index, column in enumerate(x.T)} | {"y": y}
    return tf.fit("y ~ .", iter([table]), weights=weights)


@pytest.mark.parametrize(("rows", "columns"), [(150_001, 5), (60_000, 23), (3_000, 100), (1_500, 300)])
@pytest.mark.parametrize("noise", [1, 0.01])
def test_ordinary_data_stay_in_float64_and_keep_twelve_digits(exact_passes, rows, columns, noise):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns)) * rng.uniform(1e-3, 1e3, columns)
    y = 3 + x @ (rng.uniform(1, 2, columns) / x.std(axis=0)) + noise * rng.normal(size=rows)
    m = tf.fit_xy(x, y)
    assert exact_passes == []
    want = in_double_double(x, y)
    assert digits([*m.coef, *m.stderr, m.mse], [*want.coef, *want.stderr, want.mse]) >= 12


@pytest.mark.parametrize("seed", range(24))
def test_repeated_hard_rows_keep_twelve_digits(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(25, 4))
    x[:, 1] = x[:, 0] + 10.0 ** -rng.integers(0, 7) * x[:, 1]
    x += 10.0 ** rng.integers(-1, 7) * rng.integers(0, 2, 4)
    y = x @ rng.normal(size=4) + 10.0 ** rng.integers(-9, 2) * rng.normal(size=25)
    intercept = seed % 3 > 0
    want = exact_least_squares([np.ones(25)] * intercept + list(x.T), y)
    m = tf.fit_xy(np.tile(x, (8_000, 1)), np.tile(y, 8_000), intercept=intercept)
    assert digits(m.coef, want.coef) >= 11.8
    assert m.mse == pytest.approx(want.rss / 25, rel=1e-11, abs=1e-28 * np.mean(y**2))


def test_a_large_aliased_column_is_found(exact_passes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 8))
    x[:, 5] = x[:, 0] - 0.3 * x[:, 1]
    m = tf.fit_xy(x, rng.normal(size=100_000))
    assert (list(np.flatnonzero(np.isnan(m.coef))), exact_passes) == ([6], [100_000])


@pytest.mark.parametrize("gap", [1, 1e-5])
def test_many_columns_agree_with_qr(gap):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(600, 200)), rng.normal(size=600)
    x[:, 7] = x[:, 3] + gap * x[:, 7]
    q, r = np.linalg.qr(np.column_stack([np.ones(600), x]))
    m = tf.fit_xy(x, y)
    np.testing.assert_allclose(m.coef, np.linalg.solve(r, q.T @ y), rtol=1e-7)
    np.testing.assert_allclose(m.stderr, m.sigma * np.linalg.norm(np.linalg.inv(r), axis=1), rtol=1e-9)
    np.testing.assert_allclose(m.predict(x), q @ (q.T @ y), atol=1e-9)


@pytest.mark.parametrize(("rows", "columns"), [(150_001, 5), (60_000, 23), (3_000, 100), (1_500, 300)])
@pytest.mark.parametrize("noise", [1e-6, 1e-12, 0])
def test_near_perfect_fits_need_only_their_residuals_in_double_double(exact_passes, rows, columns, noise):
    rng = np.random.default_rng(rows)
    x, weights = rng.random((rows, columns)), rng.uniform(1, 2, rows) if columns == 23 else None
    y = x[:, 1:] @ rng.normal(size=columns - 1) + noise * rng.normal(size=rows)
    m = tf.fit_xy(x, y, weights=weights)
    assert exact_passes == []
    want = in_double_double(x, y, weights)
    assert digits(m.coef[2:], want.coef[2:]) >= 15
    np.testing.assert_allclose(m.coef[:2], want.coef[:2], rtol=1e-11, atol=1e-27)
    assert m.mse == pytest.approx(want.mse, rel=1e-12, abs=1e-29 * columns)


def test_many_levels_with_a_rare_baseline_keep_twelve_digits():
    rng = np.random.default_rng(2)
    levels = np.append(0, rng.integers(1, 400, 300_000))
    y, counts = rng.normal(size=len(levels)) + levels, np.bincount(levels)
    m = tf.fit("y ~ C(g)", {"y": y, "g": levels})
    means = np.array([math.fsum(y[levels == level]) for level in range(400)]) / counts
    assert digits(m.coef, [means[0], *(means[1:] - means[0])]) >= 14
    assert digits(m.stderr / m.sigma, np.sqrt([1, *(1 + 1 / counts[1:])])) >= 12
