"""Independent answers: least squares in exact rational arithmetic, and counting correct digits."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Exact(NamedTuple):
    coef: np.ndarray  # NaN where a column depends exactly on earlier ones
    stderr: np.ndarray
    fitted: np.ndarray
    rss: float
    rank: int


def rational(values):
    return [v if isinstance(v, Fraction) else Fraction(float(v)) for v in values]


def exact_least_squares(columns, y, weights=None):
    """Gauss-Jordan sweeps of the normal equations. `columns` are sequences of floats or Fractions."""
    columns = [*map(rational, columns), rational(y)]
    w = rational(np.ones(len(y)) if weights is None else weights)
    p = len(columns) - 1
    weighted = [[wi * v for wi, v in zip(w, column, strict=True)] for column in columns]
    a = [[sum(u * v for u, v in zip(left, right, strict=True)) for right in columns] for left in weighted]
    kept = []
    for k in range(p):
        if (pivot := a[k][k]) == 0:
            continue
        kept.append(k)
        a[k] = [value / pivot for value in a[k]]
        a[k][k] = 1 / pivot
        for i in range(p + 1):
            if i != k:
                factor, a[i][k] = a[i][k], 0
                a[i] = [u - factor * v for u, v in zip(a[i], a[k], strict=True)]
    df = sum(wi > 0 for wi in w) - len(kept)
    coef = [float(a[k][p]) if k in kept else math.nan for k in range(p)]
    stderr = [math.sqrt(a[k][k] * a[p][p] / df) if k in kept and df else math.nan for k in range(p)]
    fitted = [float(sum(a[k][p] * columns[k][i] for k in kept)) for i in range(len(y))]
    return Exact(np.array(coef), np.array(stderr), np.array(fitted), float(a[p][p]), len(kept))


def powers(x, degree):
    """1, x, ..., x^degree with no rounding."""
    return [[v**k for v in rational(x)] for k in range(degree + 1)]


def digits(got, want):
    """The least log relative error (absolute where the truth is 0), capped at 15."""
    got, want = np.asarray(got, float), np.asarray(want, float)
    error = np.abs(got - want) / np.where(want == 0, 1, np.abs(want))
    return float(-np.log10(np.max(error, initial=1e-15)))
