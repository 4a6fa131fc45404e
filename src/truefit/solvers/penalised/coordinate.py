"""Coordinate descent: each slope in turn moves to its own optimum,

    bⱼ ← S(gⱼ + Cⱼⱼ bⱼ, l1ⱼ) / (Cⱼⱼ + l2ⱼ),    g = c - C b,    S(z, t) = sign(z) max(|z| - t, 0),

until the duality gap, which bounds the distance from the least objective, is small.
"""

import math

import numpy as np

from truefit.core.kernels.compiled import kernel, routine


@routine
def _optimum(old: float, pull: float, square: float, l1: float, l2: float, positive: bool) -> float:
    z = pull + square * old
    excess = (z if positive else abs(z)) - l1
    # An excess that is mere rounding would give a copy of an active column a speck of a slope.
    return math.copysign(excess, z) / (square + l2) if square > 0 and excess > 1e-14 * l1 else 0.0


@kernel
def duality_gap(
    slopes: np.ndarray,
    gradient: np.ndarray,
    squares: np.ndarray,
    products: np.ndarray,
    total: float,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
) -> tuple[float, float]:
    """The gap and the objective. With the l2 penalty counted as extra rows, h = g - l2 b, and the residual
    shrunk by s = min(1, l1ⱼ / |hⱼ|) to be feasible for the dual:  gap = ½ (1 - s)² ‖r‖² + Σ l1 |b| - s bᵀh.
    """
    shrink, rss, along, penalty = 1.0, total, 0.0, 0.0
    for j in range(len(slopes)):
        pull = gradient[j] - l2[j] * slopes[j]
        size = pull if positive else abs(pull)
        if size > l1[j] and (size - l1[j]) ** 2 > 1e-30 * squares[j] * total and squares[j] > 0:
            shrink = min(shrink, l1[j] / size)
        rss -= slopes[j] * (products[j] + pull)
        along += slopes[j] * pull
        penalty += l1[j] * abs(slopes[j])
    rss = max(rss, 0.0)
    return abs(0.5 * (1 - shrink) ** 2 * rss + penalty - shrink * along), 0.5 * rss + penalty


@routine
def _subtract(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] -= factor * source[k]


@kernel
def descend_on_gram(
    gram: np.ndarray,
    products: np.ndarray,
    total: float,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    slopes: np.ndarray,
    tolerance: float,
    most: int,
) -> tuple[int, float, bool]:
    """Improve `slopes` in place. Returns the sweeps, the gap, and whether gap ≤ tolerance · objective."""
    gradient, squares = np.empty(len(slopes)), np.empty(len(slopes))
    for j in range(len(slopes)):
        gradient[j], squares[j] = products[j], gram[j, j]
    for j in range(len(slopes)):
        if slopes[j] != 0:
            _subtract(gradient, slopes[j], gram[j])
    sweeps = 0
    while True:
        gap, objective = duality_gap(slopes, gradient, squares, products, total, l1, l2, positive)
        if gap <= tolerance * objective or sweeps >= most:
            return sweeps, gap, gap <= tolerance * objective
        sweeps += 1
        for j in range(len(slopes)):
            new = _optimum(slopes[j], gradient[j], squares[j], l1[j], l2[j], positive)
            if new != slopes[j]:
                _subtract(gradient, new - slopes[j], gram[j])
                slopes[j] = new


@kernel
def sweep_rows(
    csr: tuple[np.ndarray, np.ndarray, np.ndarray],
    means: np.ndarray,
    weight: float,
    squares: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    slopes: np.ndarray,
    residual: np.ndarray,
) -> None:
    """A sweep for columns xⱼ - meanⱼ √w, where xⱼ is row j of a CSR matrix.

    The true residual is `residual` + shift √w, which keeps each update as sparse as its column.
    """
    starts, rows, values = csr
    shift = 0.0
    for j in range(len(slopes)):
        pull = shift * means[j] * weight
        for entry in range(starts[j], starts[j + 1]):
            pull += values[entry] * residual[rows[entry]]
        new = _optimum(slopes[j], pull, squares[j], l1[j], l2[j], positive)
        change = new - slopes[j]
        if change != 0:
            for entry in range(starts[j], starts[j + 1]):
                residual[rows[entry]] -= change * values[entry]
            shift += change * means[j]
            slopes[j] = new
