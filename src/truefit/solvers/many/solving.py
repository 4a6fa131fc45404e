"""Least squares for every set of rows in a `Stack`: the steps of `Problem`, in a compiled loop."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truefit.core.kernels import dd
from truefit.core.kernels.compiled import kernel, leaf, routine
from truefit.core.kernels.expansion import Expansion, expand, rounding_noise, scatter
from truefit.core.kernels.linalg import clear_aliased, combine_rows, eliminate, multiply, orthogonalise
from truefit.core.kernels.tiles import USED
from truefit.errors import DataError
from truefit.formula.design import Design, design_of
from truefit.solvers.many.stack import Stack, basis_sources, in_runs

# Columns of `Answers.figures`.
RANK, R2, MSE, SIGMA = range(4)


class Answers(NamedTuple):
    """A row for each fit, in the user's units. It is all NaN where there is no fit."""

    coef: np.ndarray
    stderr: np.ndarray
    figures: np.ndarray
    fitted: np.ndarray  # the fitted value over the basis columns, double-double; no columns unless asked for

    @classmethod
    def unfilled(cls, count: int, design: Design, predicting: bool) -> "Answers":
        shape, fitted = (count, len(design.names)), (count, design.basis.size * predicting)
        return cls(np.empty(shape), np.empty(shape), np.empty((count, 4)), np.zeros(fitted, np.complex128))

    def blank(self, rows: np.ndarray) -> None:
        self.coef[rows] = self.stderr[rows] = self.figures[rows] = np.nan


class Model(NamedTuple):
    """What the kernels need of a design."""

    expansion: Expansion
    degree: int
    predictors: int
    intercept: bool
    products: np.ndarray  # see `Layout`
    tile_columns: np.ndarray
    rounding: np.ndarray  # see `Tally`

    @classmethod
    def of(cls, design: Design, rounding: np.ndarray) -> "Model":
        products, _, tile_columns = design.basis.layout
        sizes = design.degree, len(design.names), design.spec.intercept
        return cls(design.expansion, *sizes, products, tile_columns, rounding)


@routine
def raw_columns(model: Model, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`expand`, for a model that learns nothing from its rows."""
    polynomials = np.zeros((len(model.expansion.features), model.degree + 1), np.complex128)
    return expand(model.expansion, units, polynomials, model.predictors + 1)


@routine
def working_columns(model: Model, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """W = M T, and M. After the response, W has it again unreduced, but for the intercept's offset."""
    last = model.predictors
    working = scatter(model.expansion.places, entries, last + 2, len(model.tile_columns))
    for k in range(int(model.intercept), working.shape[1]):
        working[last + 1, k] = working[last, k]
    return working, eliminate(working[: last + 1], last)


@leaf
def representable(value: float, scaled: float) -> bool:
    """Whether a change of units kept a coefficient's digits."""
    return 1e-305 < abs(value) < np.inf or scaled == 0


@routine
def _solve_one(
    model: Model,
    gram: np.ndarray,
    units: np.ndarray,
    used: float,
    entries: np.ndarray,
    exponents: np.ndarray,
    answers: Answers,
    at: int,
) -> bool:
    """β = (XᵀWX)⁻¹ XᵀWy and √diag(s² (XᵀWX)⁻¹). False if float64 cannot hold the sums or β."""
    last = model.predictors
    for k in range(len(gram)):
        if not (1e-250 < gram[k, k].real < 1e250 or gram[k, k].real == 0):
            return False
    working, mixing = working_columns(model, entries)
    noise = rounding_noise(gram, units, model.rounding, model.products, model.tile_columns, working)
    products = multiply(combine_rows(working, gram), working, True)
    inverse, squares = orthogonalise(products, last, noise)
    # Each row of `in_model` goes on with the same vector in the basis, if the fitted value is wanted.
    fitted, places = answers.fitted[at], model.expansion.places
    both = np.zeros((last + 2, last + 1 + len(fitted)), np.complex128)
    for j in range(last + 1):
        for k in range(both.shape[1]):
            both[j, k] = mixing[j, k] if k <= last else working[j, k - last - 1]
    in_model, aliased, count = multiply(inverse[: last + 1], both, False), np.empty(last, np.int64), 0
    explained, effects = 0.0, multiply(inverse[:last], products[last + 1 :], True)
    for j in range(last):
        if squares[j] == 0:
            aliased[count], count = j, count + 1
        elif j >= model.intercept:
            explained += effects[j, 0].real ** 2
    if count:
        clear_aliased(in_model, aliased[:count])

    rss, df, unit = squares[last], used - last + count, math.ldexp(1.0, exponents[last])
    sigma = math.sqrt(rss / df) if df > 0 else np.nan
    for j in range(last):
        spread, scaled = 0.0, 0.0 - in_model[last, j].real
        for i in range(j, last):
            spread = math.hypot(spread, in_model[i, j].real if squares[i] > 0 else 0.0)
        answers.coef[at, j] = answers.stderr[at, j] = np.nan
        if squares[j] > 0:
            answers.coef[at, j] = math.ldexp(scaled, exponents[last] - exponents[j])
            answers.stderr[at, j] = math.ldexp(sigma * spread, exponents[last] - exponents[j])
            if not representable(answers.coef[at, j], scaled):
                return False
    figures = answers.figures[at]
    figures[RANK], figures[R2] = last - count, explained / (explained + rss)
    figures[MSE], figures[SIGMA] = rss / gram[0, 0].real * unit * unit, sigma * unit / math.sqrt(units[0, 0])
    for k in range(len(fitted)):
        fitted[k] = dd.mul(in_model[last, last + 1 + k], -unit)
    for e in range(len(entries) if len(fitted) else 0):
        if places[e, 0] == last:
            fitted[places[e, 1]] = dd.add_product(fitted[places[e, 1]], entries[e], unit)
    return True


@kernel
def _solve(
    model: Model,
    stack: Stack,
    sets: np.ndarray,
    entries: np.ndarray,
    exponents: np.ndarray,
    answers: Answers,
    targets: np.ndarray,
    solved: np.ndarray,
) -> None:
    """Solve `sets`, with the given expanded columns if there are any."""
    for g in sets:
        own, powers = (entries, exponents) if len(entries) else raw_columns(model, stack.units[g])
        used = stack.counts[g, USED]
        solved[g] = _solve_one(model, stack.grams[g], stack.units[g], used, own, powers, answers, targets[g])


def _by_baselines(design: Design, stack: Stack) -> list[tuple[Design, np.ndarray]]:
    """The sets that have rows, split by the design that starts each factor at the set's first level."""
    sets = np.flatnonzero(stack.counts[:, USED])
    firsts = np.array([present[sets].argmax(axis=1) for present in stack.levels_present(design)])
    if not firsts.any():
        return [(design, sets)]
    patterns, codes, sizes = np.unique(firsts.T, axis=0, return_inverse=True, return_counts=True)
    members = np.split(sets[np.argsort(codes.ravel())], np.cumsum(sizes)[:-1])
    levels = (
        tuple(
            replace(each, values=each.values[first:]) for each, first in zip(design.levels, row, strict=True)
        )
        for row in patterns
    )
    return [(design_of(design.spec, own), chosen) for own, chosen in zip(levels, members, strict=True)]


def solve_stack(
    design: Design, stacks: Sequence[Stack], rounding: np.ndarray, answers: Answers, targets: np.ndarray
) -> None:
    """Write the fit of set g of stacks[0] to row targets[g] of `answers`.

    center(), scale() and poly() learn from the same set of stacks[-1].
    """
    solved = np.zeros(len(targets), bool)
    for own, sets in _by_baselines(design, stacks[0]):
        _solve_as(own, design, stacks, sets, rounding, answers, targets, solved)
    answers.blank(targets[~solved])


def _solve_as(
    own: Design,
    design: Design,
    stacks: Sequence[Stack],
    sets: np.ndarray,
    rounding: np.ndarray,
    answers: Answers,
    targets: np.ndarray,
    solved: np.ndarray,
) -> None:
    """Solve with the columns of `own`, set among those of `design`. The rest are empty, so aliased."""
    place = {name: at for at, name in enumerate(design.names)}
    rows, places = np.array([*(place[name] for name in own.names), len(place)]), own.expansion.places
    places = np.column_stack([rows[places[:, 0]], basis_sources(own, design)[places[:, 1]]])
    model = Model.of(design, rounding)._replace(expansion=own.expansion._replace(places=places))
    entries, exponents = np.empty(0, np.complex128), np.zeros(len(place) + 1, np.int64)

    def solve(start: int, stop: int) -> None:
        _solve(model, stacks[0], sets[start:stop], entries, exponents, answers, targets, solved)

    if not design.spec.learns:
        in_runs(solve, len(sets), len(sets) * (10_000 + 50 * design.basis.size**3))
        return
    for at, g in enumerate(sets):
        try:
            columns = own.in_basis(stacks[0].units[g], stacks[-1].moments(g, rounding))
        except DataError:
            continue  # too few distinct values in this set
        entries, exponents[rows] = columns.entries, columns.exponents
        solve(at, at + 1)
