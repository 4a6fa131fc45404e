"""Register blocks must cover each cross-product once, at every width. Whole numbers make the sums exact."""

import numpy as np
import pytest

import truefit as tf
from truefit.core.block import Block


def block_of(monkeypatch, x, y):
    blocks, moments = [], Block.moments
    monkeypatch.setattr(
        Block,
        "moments",
        lambda block, *args, **kwargs: blocks.append(block) or moments(block, *args, **kwargs),
    )
    tf.fit_xy(x, y)
    return blocks[-1]


@pytest.mark.parametrize("columns", [*range(1, 27), 117, 118, 119, 126, 245])
@pytest.mark.parametrize("layout", ["C", "F", "gaps", "every other"])
def test_float64_products_are_complete(monkeypatch, columns, layout):
    rng = np.random.default_rng(columns)
    x, y = rng.integers(-50, 50, (1_101, 2 * columns)).astype(float), rng.integers(-50, 50, 1_101)
    x = (
        x[:, ::2]
        if layout == "every other"
        else np.array(x[:, :columns], order="F" if layout == "F" else "C")
    )
    if layout == "gaps":
        x[[600, 1_100], [0, -1]] = np.nan
    block = block_of(monkeypatch, x, y)
    basis = np.column_stack([np.ones(len(x)), x, y])[~np.isnan(x).any(axis=1)].astype(np.int64)
    expected, units = basis.T @ basis, np.repeat([[1.0], [0.0]], columns + 2, axis=1)
    for first in {0, columns // 2, columns + 1}:
        found = np.tril(block.moments(units, False, first=first).gram.real)
        assert (found[first:] == np.tril(expected)[first:]).all()
        assert not found[:first].any()


@pytest.mark.parametrize("columns", [1, 3, 4, 7, 8, 9, 16, 21])
def test_predictions_have_the_same_bits_in_either_memory_order(columns):
    rng = np.random.default_rng(columns)
    x = rng.normal(5, 2, (3_003, columns))
    m = tf.fit_xy(x, x.sum(axis=1) + rng.normal(size=len(x)))
    x[2_000, -1] = np.nan
    found = m.predict(x)
    np.testing.assert_array_equal(found, m.predict(np.asfortranarray(x)))
    np.testing.assert_array_equal(found[::-2], m.predict(x[::-2]))
    np.testing.assert_allclose(found, m.coef[0] + x @ m.coef[1:], atol=1e-12)
    x[1_000, 0] = np.inf
    with pytest.raises(tf.TruefitError, match=r"inf in row 1,?000"):
        m.predict(x)
