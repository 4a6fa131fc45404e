"""Least squares that, among equally good slopes, takes the shortest in the user's units."""

from dataclasses import replace

import numpy as np

from truefit.core.kernels.linalg import add_into, multiply
from truefit.core.problem import Problem
from truefit.solvers.centred import Centred
from truefit.solvers.least_squares import least_squares
from truefit.solvers.penalised.dual import ConjugateRidge
from truefit.solvers.penalised.on_rows import OnRows
from truefit.solvers.solution import Solution, user_coefficients

METHOD = "minimum-norm least squares"
_LSQR_STEPS = 5_000
_ALIKE = 5  # columns whose lengths are within 2⁵ of each other may come in any order


def minimum_norm(problem: Problem) -> Solution:
    """β - Nᵀt, where the rows of N span the null space of X and t minimises the slopes' length.

    The factorisation has decided the rank, free of units and offsets. t is found in float64 and applied in
    double-double, so it cannot disturb the fit, and each round finds what the last one rounded away.
    """
    columns = problem.columns
    size, first = columns.predictors, int(columns.intercept)
    if problem.factorisation.rank == size:
        return least_squares(problem)
    from scipy.linalg import qr, solve_triangular

    ordered, places = _longest_first(problem)
    factorisation, exponents = ordered.factorisation, columns.exponents[first:size]
    both = np.hstack([factorisation.in_model[:, places], factorisation.in_basis])
    residuals, null = both[size:].copy(), both[:size][factorisation.aliased]
    scales = np.ldexp(1.0, np.maximum(exponents.min() - exponents, -1000))
    q, r = qr((null[:, first:size].real * scales).T, mode="economic")
    for _ in range(3):
        t = solve_triangular(r, q.T @ (residuals[:, first:size].real * scales).T)
        add_into(residuals, multiply(np.ascontiguousarray(-t.T, np.complex128), null, False))
    coef = user_coefficients(columns, 0.0 - residuals[:, :size].real)
    return Solution(METHOD, coef, residuals[:, size:].copy(), factorisation.rss)


def shortest_slopes(system: OnRows, ridge: ConjugateRidge) -> np.ndarray:
    """The same, [response, slope], for sparse rows too many to factorise.

    LSQR in the user's units never leaves the row space, so it tends to the shortest solution. Uneven units
    can stall it, so S, the conjugate gradients of `ridge` on the scaled columns, fits whatever it left.
    """
    from scipy.sparse.linalg import LinearOperator, lsqr

    x, varies, exponents = system.x, system.squares > 0, system.exponents()[0]
    scales = np.ldexp(1.0, exponents - exponents[varies].max()) * varies
    shape = system.count, len(scales)
    matrix = LinearOperator(
        shape, lambda b: x.combination(b * scales), lambda r: x.products(r) * scales, dtype=float
    )
    slopes = scales * [lsqr(matrix, y, 0, 1e-15, 1e-15, 0, _LSQR_STEPS)[0] for y in system.y]
    fitted = np.array([x.combination(each) for each in slopes])
    # S(y) - S(fitted) in place of S(y - fitted), whose tolerance would lie below the rounding.
    twin = ConjugateRidge(x, fitted, system.squares, np.zeros(len(scales)), ridge.chosen)
    for response, residual in enumerate(system.y - fitted):
        pull = x.products(residual)[varies]
        if np.max(pull**2 / system.squares[varies]) > 1e-26 * system.totals[response]:
            slopes[response] += ridge.slopes(0.0, response) - twin.slopes(0.0, response)
    return slopes


def _longest_first(problem: Problem) -> tuple[Problem, np.ndarray]:
    """The problem with its columns by falling length in the user's units, and where each column went.

    A dependent column is then a modest multiple of longer ones, so N is well conditioned. In another order,
    the rounding of a long column could pass for a cheap way to stand in for a short one.
    """
    columns, centred = problem.columns, Centred(problem)
    size, first = columns.predictors, int(columns.intercept)
    squares = centred.gram.real.diagonal()[: centred.size]
    lengths = np.log2(np.where(squares > 0, squares, np.nan)) / 2 + columns.exponents[first:size]
    places = np.arange(len(columns.exponents))
    if not np.fmax.reduce(lengths) - np.fmin.reduce(lengths) > _ALIKE:
        return problem, places[:size]
    places[first + np.argsort(-lengths, kind="stable")] = np.arange(first, size)
    entries = np.column_stack([places[columns.places[:, 0]], columns.places[:, 1]])
    moved = replace(columns, places=entries, exponents=columns.exponents[np.argsort(places)])
    ordered = Problem(moved, problem.moments)
    if ordered.factorisation.rank != problem.factorisation.rank:  # a column on the edge of its rounding
        return problem, np.arange(size)
    return ordered, places[:size]
