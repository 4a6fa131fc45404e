"""Double-double arithmetic for kernels: a number is hi + lo, which carries about 32 digits.

Arrays of them are stored as complex128 with hi in the real part, so NumPy can index, transpose and
copy them, and `.real` rounds them to float64. Complex arithmetic on them means nothing. Wherever a
double-double is expected, a plain float may stand.
"""

from typing import Any

from truefit.core.kernels.simd import fma, traced


def _parts(a: Any) -> Any:
    return a if isinstance(a, tuple) else (a, 0.0)


def _normalise(hi: Any, lo: Any) -> Any:
    total = hi + lo
    return total, lo - (total - hi)


@traced
def two_sum(a: Any, b: Any) -> Any:
    """s + e = a + b exactly, with s = fl(a + b) (Knuth)."""
    s = a + b
    b_seen = s - a
    return s, (a - (s - b_seen)) + (b - b_seen)


@traced
def negative(a: Any) -> Any:
    return -a[0], -a[1]


@traced
def add(a: Any, b: Any) -> Any:
    """a + b, with an error near 2⁻¹⁰⁵ (|a| + |b|)."""
    (a_hi, a_lo), (b_hi, b_lo) = _parts(a), _parts(b)
    s, e = two_sum(a_hi, b_hi)
    return _normalise(s, e + a_lo + b_lo)


def _raw_product(a: Any, b: Any) -> Any:
    (a_hi, a_lo), (b_hi, b_lo) = _parts(a), _parts(b)
    p = a_hi * b_hi
    return p, fma(a_hi, b_lo, fma(b_hi, a_lo, fma(a_hi, b_hi, -p)))


@traced
def mul(a: Any, b: Any) -> Any:
    """a b. The fused multiply-add recovers the rounding error of a_hi b_hi exactly."""
    return _normalise(*_raw_product(a, b))


@traced
def add_product(total: Any, a: Any, b: Any) -> Any:
    """total + a b."""
    return add(total, _raw_product(a, b))


@traced
def div(a: Any, b: Any) -> Any:
    """a / b = q + (a - q b) / b, with q = fl(a / b)."""
    b_hi = _parts(b)[0]
    q = _parts(a)[0] / b_hi
    return _normalise(q, add_product(a, -q, b)[0] / b_hi)


@traced
def sqrt(a: Any) -> Any:
    """√a = r + (a - r²) / 2r, with r = fl(√a), for a ≥ 0."""
    hi, lo = _parts(a)
    r = hi.call("sqrt")
    return _normalise(r, (fma(-r, r, hi) + lo) / (r + r + 1e-300))


@traced
def add_to_biased(total: Any, a: Any, b: Any) -> Any:
    """total + a b, for a total that starts at a bias of 3 Σ|a b| or more.

    The bias keeps successive totals within a factor of two, so their difference is exact, and one
    more multiply-add gives what was rounded away. That is 6 operations against `add_product`'s 15.
    """
    hi = fma(a[0], b[0], total[0])
    lost = fma(a[0], b[0], total[0] - hi)
    return hi, total[1] + fma(a[0], b[1], fma(a[1], b[0], lost))
