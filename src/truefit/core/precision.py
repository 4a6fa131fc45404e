"""Choosing the tier: float64 cross-products where an error estimate allows, else double-double."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from truefit.core.block import Block
from truefit.core.factorisation import FLOAT64_CONDITION, condition, orthogonalise_quickly
from truefit.core.kernels.linalg import RESOLUTION, combine_rows, multiply
from truefit.core.moments import Moments
from truefit.core.problem import Problem

_UNIT_ROUNDOFF = 2.0**-53
_TOLERANCE = 1e-12
_FREE_WORK = 4_000_000  # below this many rows x columns², double-double costs under a millisecond
_PILOT_ROWS = 1024


class Posed(Protocol):
    @property
    def problem(self) -> Problem: ...


Result = TypeVar("Result", bound=Posed)


def measure_accurately(
    blocks: Sequence[Block], units: np.ndarray, responses: int, collect: Callable[[list[Moments]], Result]
) -> Result:
    """collect(the moments of each block), in float64 if that is enough for the result's `problem`.

    The last `responses` variables must be used as responses only; 0 asks for double-double.
    """
    first, rows = blocks[0], sum(block.size for block in blocks)
    width, predictors = first.width, first.width - responses
    worthwhile = predictors > 2 and rows > 2 * width and rows * width**2 > _FREE_WORK
    usable = responses and worthwhile and len(first.layout.products) == 0
    if usable and (pilot := _pilot(first, units, predictors, rows)):
        raw = [block.moments(units, pilot.exact, pilot.guess) for block in blocks]
        for may_refine in (len(first.layout.tile_columns) == width, False):
            result = collect([_restore_responses(part, pilot.guess) for part in raw])
            problem = result.problem
            conditioned, accurate = _assess(problem, pilot, np.sqrt(sum(part.norms**2 for part in raw)))
            if accurate:
                return result
            if not (conditioned and may_refine):
                break
            # XᵀX is good, and only the residuals cancel: sum them again, about the answer just found.
            guess = -problem.factorisation.in_basis[problem.columns.predictors :, :predictors].real
            pilot = _Pilot(guess, True, pilot.distinct)
            raw = [_with_new_residuals(*pair, units, guess) for pair in zip(raw, blocks, strict=True)]
    return collect([block.moments(units) for block in blocks])


class _Pilot(NamedTuple):
    """Summing the residuals from a guess, in place of y, removes the cancellation that R² near 1 causes."""

    guess: np.ndarray  # β, [response, tile column]
    exact: bool  # the residuals are so small that they and their products need double-double
    distinct: int  # rows that are known to differ


def _pilot(block: Block, units: np.ndarray, predictors: int, rows: int) -> _Pilot | None:
    """What a sample says of the data; None if float64 is hopeless."""
    responses, size = block.width - predictors, max(_PILOT_ROWS, 4 * predictors)
    sample, kept = block.sample(size), [0, predictors]
    try:
        response = replace(sample, table=block.table[kept]).columns(units.take(kept, 1))[0][1]
        distinct = len(np.unique(response))
        if rows < 32 * size or sample.size < size:
            return _Pilot(np.zeros((responses, predictors)), False, distinct)
        gram = sample.moments(units, exact=False).gram[: block.width, : block.width].copy()
    except ValueError:
        return None  # an invalid row: the full pass will name the first one
    norms = np.sqrt(gram.diagonal().real)
    inverse, squares = orthogonalise_quickly(gram, predictors, 1e-7 * norms)
    # A column that is constant in the sample says nothing; one that is collinear there nearly always is.
    independent = squares[:predictors] > 0
    root = inverse.real[:predictors, :predictors][independent] * norms[:predictors]
    if (norms[:predictors][~independent] > 0).any() or not condition(root) < 4 * FLOAT64_CONDITION:
        return None
    nearly_perfect = bool((squares[predictors:] < 1e-8 * norms[predictors:] ** 2).any())
    return _Pilot(-inverse.real[predictors:, :predictors], nearly_perfect, distinct)


def _with_new_residuals(old: Moments, block: Block, units: np.ndarray, guess: np.ndarray) -> Moments:
    predictors = guess.shape[1]
    gram = block.moments(units, True, guess, first=predictors).gram
    gram[:predictors, :predictors] = old.gram[:predictors, :predictors]
    return replace(old, gram=gram)


def _restore_responses(moments: Moments, guess: np.ndarray) -> Moments:
    """From the moments of r = y - X guess to those of y, in double-double."""
    if not guess.any():
        return moments
    count, predictors = guess.shape
    span, gram = slice(predictors, predictors + count), moments.gram.copy()
    responses = np.zeros((count, len(gram)), np.complex128)
    responses[:, :predictors], responses[:, span] = guess, np.eye(count)
    products = combine_rows(responses, gram)
    products[:, span] = multiply(products, responses, True)
    gram[span], gram[:, span] = products, products.T
    return replace(moments, gram=gram)


def _assess(problem: Problem, pilot: _Pilot, summed: np.ndarray) -> tuple[bool, bool]:
    """Whether float64 left 12 digits of (XᵀX)⁻¹, and whether of β and the residual sum too.

    With D the norms of the columns as summed, an entry of G is off by about 2u DᵢDⱼ, so with
    κ = ‖D G⁻¹ D‖, v the residual's coordinates and sⱼ² = (XᵀX)⁻¹ⱼⱼ:
        δ(XᵀX)⁻¹ ≈ u κ,    δrss ≈ 2u ‖Dv‖²,    δβⱼ ≈ 2u √κ sⱼ ‖Dv‖.
    Packing a row also rounds each of its values. Errors that depend on the response differ from row to
    row, and so average out over the `distinct` rows, but no further: the rest may be repeats. They vanish
    if the residuals were exact.
    """
    norms = problem.moments.norms
    if not norms.max() < 1e100:
        return False, False
    factorisation, (guess, exact, distinct) = problem.factorisation, pilot
    count, predictors = guess.shape
    columns, span = problem.columns.predictors, slice(predictors, predictors + count)
    # Only a column of exact zeros can be called aliased on float64 evidence.
    if (np.abs(factorisation.in_basis[:columns][factorisation.aliased].real) @ norms).any():
        return False, False
    dense = factorisation.whitener[:, : predictors + count].real
    worst = condition(dense * norms[: predictors + count])
    if not worst <= FLOAT64_CONDITION:
        return False, False

    residuals = factorisation.in_basis[columns:, : predictors + count].real
    as_summed = residuals[:, :predictors] + residuals[:, span] @ guess
    from_predictors = np.linalg.norm(as_summed * summed[:predictors], axis=1)
    from_response = np.abs(residuals[:, span]) @ summed[span]
    from_packing = np.linalg.norm(residuals * norms[: predictors + count], axis=1) / np.sqrt(distinct)
    # A perfect fit's residual sum is known only to be below what double-double resolves.
    rss = np.maximum(factorisation.rss, (RESOLUTION * np.abs(residuals) @ norms[: predictors + count]) ** 2)
    u = _UNIT_ROUNDOFF
    if exact:
        from_response = from_packing = np.zeros(count)
    rss_error = 2 * u * (from_predictors**2 + from_response**2 + from_packing * np.sqrt(rss))
    reach = 2 * u * (np.sqrt(worst) * (from_predictors + from_response / np.sqrt(distinct)) + from_packing)
    # A coefficient that is noise around zero has no digits to keep: hold it to its standard error.
    root = factorisation.root
    spreads = np.sqrt(np.einsum("ij,ij->j", root, root))
    sigma = np.sqrt(rss / max(problem.moments.tally.used, 1))
    size = np.maximum(np.abs(factorisation.coefficients), 10 * np.outer(sigma, spreads))
    accurate = (rss_error <= _TOLERANCE * rss).all() and (np.outer(reach, spreads) <= _TOLERANCE * size).all()
    return True, bool(accurate)
