"""Seeded properties of least squares, against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truefit as tf
from tests.oracles import digits, exact_least_squares, powers

seeds = st.integers(0, 2**32 - 1)
magnitudes = st.integers(-12, 12).map(lambda exponent: 10.0**exponent)


def sample(seed, rows=30, columns=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return rng, x, x @ rng.normal(size=columns) + rng.normal(size=rows)


def assert_exact(m, x, want, least=13):
    assert m.rank == want.rank
    assert digits(m.coef, want.coef) >= least
    assert digits(m.stderr, want.stderr) >= least
    np.testing.assert_allclose(m.predict(x), want.fitted, rtol=0, atol=1e-13 * np.abs(want.fitted).max())


@given(seeds, st.lists(magnitudes, min_size=4, max_size=4), st.booleans())
def test_any_units(seed, scales, intercept):
    _, x, y = sample(seed)
    plain = tf.fit_xy(x, y, intercept=intercept).predict(x)
    x, y = x * scales[:3], y * scales[3]
    m = tf.fit_xy(x, y, intercept=intercept)
    assert_exact(m, x, exact_least_squares([np.ones(30)] * intercept + list(x.T), y))
    np.testing.assert_allclose(m.predict(x) / scales[3], plain, atol=1e-12)


@given(seeds, st.lists(magnitudes, min_size=4, max_size=4))
def test_any_offsets(seed, offsets):
    _, x, y = sample(seed)
    x, y = x + offsets[:3], y + offsets[3]
    assert_exact(tf.fit_xy(x, y), x, exact_least_squares([np.ones(30), *x.T], y))


@given(seeds, st.sampled_from([0, 1, 2000, 1.7e9, 1e12]), st.integers(1, 6))
def test_polynomials_at_any_offset(seed, offset, degree):
    rng, x, y = sample(seed, columns=1)
    x, w = 10 * x[:, 0] + offset, rng.uniform(0.1, 10, 30)
    assert_exact(tf.fit_xy(x, y, degree=degree, weights=w), x, exact_least_squares(powers(x, degree), y, w))


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("y ~ I(t**3) + I(t**2) + t", lambda t, g: [1, t**3, t**2, t]),
        ("y ~ t + I(t**3)", lambda t, g: [1, t, t**3]),
        ("y ~ 0 + t + I(t**2) + I(t**3)", lambda t, g: [t, t**2, t**3]),
        ("y ~ 0 + g + t + I(t**2) + I(t**3)", lambda t, g: [1 - g, g, t, t**2, t**3]),
        ("y ~ g / (t + I(t**2))", lambda t, g: [1, g, (1 - g) * t, g * t, (1 - g) * t**2, g * t**2]),
    ],
)
def test_timestamps_keep_their_digits_however_the_model_is_written(formula, columns):
    rng = np.random.default_rng(1)
    t, g, y = 1.7e9 + rng.integers(0, 3600, 40), rng.integers(0, 2, 40), rng.normal(size=40)
    rows = [columns(Fraction(a), int(b)) for a, b in zip(t, g, strict=True)]
    want = exact_least_squares([[Fraction(v) for v in column] for column in zip(*rows, strict=True)], y)
    data = {"t": t, "g": np.array(["a", "b"])[g], "y": y}
    assert_exact(tf.fit(formula, data), data, want, least=11)


@given(seeds)
def test_row_order_does_not_matter(seed):
    rng, x, y = sample(seed, rows=200)
    x += 1e6
    order = rng.permutation(200)
    a, b = tf.fit_xy(x, y, degree=2), tf.fit_xy(x[order], y[order], degree=2)
    assert digits(a.coef, b.coef) >= 14


@given(seeds)
def test_integer_weights_equal_repeated_rows(seed):
    rng, x, y = sample(seed)
    counts = rng.integers(0, 5, 30)
    repeated = tf.fit_xy(x.repeat(counts, axis=0), y.repeat(counts))
    precision, frequency = (tf.fit_xy(x, y, weights=counts, frequency=each) for each in (False, True))
    assert (
        digits([*precision.coef, precision.mse, precision.r2], [*repeated.coef, repeated.mse, repeated.r2])
        >= 14
    )
    assert digits(frequency.stderr, repeated.stderr) >= 14
    assert (precision.nobs, frequency.nobs) == (np.count_nonzero(counts), counts.sum())


@given(seeds, magnitudes, st.sampled_from([0, 1e3, 1e9]), st.sampled_from([np.float32, np.float64]))
def test_a_rounded_combination_is_aliased_in_any_units(seed, scale, offset, dtype):
    _, x, y = sample(seed)
    x = ((x + min(offset, 1e3 if dtype is np.float32 else offset)) * scale).astype(dtype)
    x = np.column_stack([x[:, 0], x[:, 1], dtype(0.1) * x[:, 0] + x[:, 1], x[:, 2]])
    m, without = tf.fit_xy(x, y), tf.fit_xy(x[:, [0, 1, 3]], y)
    assert list(np.isnan(m.coef)) == [False, False, False, True, False]
    assert digits(np.delete(m.coef, 3), without.coef) >= 13


def test_a_total_saved_with_fifteen_digits_is_aliased():
    _, x, y = sample(2)
    total = [float(f"{value:.15g}") for value in x.sum(axis=1)]
    assert tf.fit_xy(np.column_stack([x, total]), y).rank == 4


def test_a_nearly_dependent_column_is_kept():
    _, x, y = sample(3)
    x[:, 2] = x[:, 0] + 1e-10 * x[:, 2]
    m = tf.fit_xy(x, y)
    assert digits(m.coef, exact_least_squares([np.ones(30), *x.T], y).coef) >= 9


def test_an_aliased_lower_term_leaves_the_others_as_if_it_were_absent():
    _, x, y = sample(4)
    a, b, z = np.round(x.T * 100) + 500
    m = tf.fit("y ~ a + b + total * z", {"a": a, "b": b, "z": z, "total": a + b, "y": y})
    want = exact_least_squares([np.ones(30), a, b, a + b, z, (a + b) * z], y)
    np.testing.assert_allclose([m.coef, m.stderr], [want.coef, want.stderr], rtol=1e-12)


@pytest.mark.parametrize("x_scale", [1e-160, 1, 1e160])
@pytest.mark.parametrize("weight", [1e-200, 1, 1e200])
def test_extreme_magnitudes(x_scale, weight):
    _, x, y = sample(5)
    plain, m = tf.fit_xy(x, y), tf.fit_xy(x * x_scale, y * x_scale, weights=np.full(30, weight))
    units = [x_scale, 1, 1, 1]
    assert digits([*m.coef / units, *m.stderr / units, m.r2], [*plain.coef, *plain.stderr, plain.r2]) >= 13


@pytest.mark.parametrize("value", [1e170, 1e-170])
def test_a_magnitude_that_the_sample_missed(value):
    _, x, y = sample(6, rows=500)
    x[:, 0] = 0
    x[1, 0] = 1
    assert (
        digits(
            tf.fit_xy(x * [value, 1, 1], y).coef * [1, value, 1, 1],
            exact_least_squares([np.ones(500), *x.T], y).coef,
        )
        >= 13
    )


def test_a_coefficient_beyond_float64_is_refused():
    _, x, y = sample(7)
    with pytest.raises(tf.TruefitError, match="Rescale"):
        tf.fit_xy(x * 1e160, y, degree=3)
