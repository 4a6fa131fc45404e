"""Least squares that, among equally good slopes, takes the shortest in the user's units."""

import numpy as np

from truefit.core.kernels.linalg import add_into, multiply
from truefit.core.problem import Problem
from truefit.solvers.least_squares import least_squares
from truefit.solvers.penalised.ridge import input_noise
from truefit.solvers.solution import Solution, user_coefficients

METHOD = "minimum-norm least squares"


def minimum_norm(problem: Problem) -> Solution:
    """β - Nᵀt, where the rows of N span the null space of X and t minimises the slopes' length.

    The factorisation has decided the rank, free of units and offsets. t is found in float64 and applied in
    double-double, so it cannot disturb the fit, and each round finds what the last one rounded away.
    """
    factorisation, columns = problem.factorisation, problem.columns
    size, first = columns.predictors, int(columns.intercept)
    if factorisation.rank == size:
        return least_squares(problem)
    from scipy.linalg import qr, solve_triangular

    aliased, exponents = np.flatnonzero(factorisation.aliased), columns.exponents[first:size]
    scales = np.ldexp(1.0, np.maximum(exponents.min() - exponents, -1000))
    null = _clean_null_vectors(problem, aliased)[:, first:] * scales
    # With its rows sorted and its columns pivoted, QR is accurate however the rows differ in size.
    order = np.argsort(-np.abs(null).max(axis=0))
    q, r, pivots = qr(null.T[order], mode="economic", pivoting=True)
    both = np.hstack([factorisation.in_model[:, :size], factorisation.in_basis])
    residuals, directions = both[size:].copy(), both[aliased[pivots]]
    for _ in range(3):
        t = solve_triangular(r, q.T @ (residuals[:, first:size].real * scales).T[order])
        add_into(residuals, multiply(np.ascontiguousarray(-t.T, np.complex128), directions, False))
    coef = user_coefficients(columns, 0.0 - residuals[:, :size].real)
    return Solution(METHOD, coef, residuals[:, size:].copy(), factorisation.rss)


def _clean_null_vectors(problem: Problem, aliased: np.ndarray) -> np.ndarray:
    """N over the scaled columns, without the entries that only the rounding of the input put there.

    In small enough units, such an entry would seem a cheap way to stand in for its column. Leaving column k
    out of null vector j would miss by |Nⱼₖ| / √(XᵀX)⁻¹ₖₖ, for the columns before j.
    """
    factorisation, size = problem.factorisation, problem.columns.predictors
    null = factorisation.in_model[aliased, :size].real
    root = factorisation.in_model[:size, :size].real * ~factorisation.aliased[:, None]
    spreads = np.hypot.accumulate(np.abs(root), axis=0)[aliased]
    misses = np.abs(null) / np.where(spreads > 0, spreads, np.inf)
    noise = input_noise(problem, factorisation.in_basis[aliased])
    floors = np.minimum(noise, misses.max(axis=1) / 2)
    return null * ((misses > floors[:, None]) | factorisation.aliased)
