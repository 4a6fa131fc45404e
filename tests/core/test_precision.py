"""The float64 tier must be used when it is enough, and only then."""

import numpy as np
import pytest

import truefit as tf
from tests.oracles import digits, exact_least_squares
from truefit.core.block import Block


@pytest.fixture
def exact_passes(monkeypatch):
    """The sizes of the double-double passes made."""
    sizes, moments = [], Block.moments

    def spy(block, units, exact=True, *args, **kwargs):
        sizes.extend([block.size] * exact)
        return moments(block, units, exact, *args, **kwargs)

    monkeypatch.setattr(Block, "moments", spy)
    return sizes


def in_double_double(x, y, **options):
    """A stream is always summed in double-double."""
    table = {f"x{index}": column for index, column in enumerate(x.T)} | {"y": y}
    return tf.fit("y ~ ." + ("" if options.get("intercept", True) else " - 1"), iter([table]))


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
