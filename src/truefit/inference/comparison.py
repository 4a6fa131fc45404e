"""Several models of the same rows side by side, with an F test between neighbours that are nested."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from truefit.core.factorisation import cross_products
from truefit.core.kernels.linalg import multiply
from truefit.core.problem import Problem
from truefit.errors import DataError, OptionError
from truefit.formula.design import Design
from truefit.inference.distributions import f_tail
from truefit.inference.estimate import Estimate
from truefit.inference.tables import Table, metrics


def compare_models(estimates: Sequence[Estimate]) -> Table:
    """A row for each model: its `metrics`, and a test against the one before, if either holds the other.

    `test_against` is that model's index, or -1. As in R's anova, F = (Δrss / Δdf) / s², with the s² of the
    largest model that holds both. If the larger of the two has a robust covariance, F is its Wald test.
    """
    if not estimates:
        raise OptionError("There are no models to compare. Pass two or more fits.")
    for index, other in enumerate(estimates[1:], 2):
        _check_comparable(estimates[0], other, index)
    rows = [metrics(estimate) for estimate in estimates]
    tests = [None, *(_test(*pair, estimates) for pair in pairwise(estimates))]
    table: Table = {name: [row[name] for row in rows] for name in rows[0]}
    table = {name: values if name == "vcov" else np.array(values) for name, values in table.items()}
    table["test_against"] = np.array([index - 1 if test else -1 for index, test in enumerate(tests)])
    columns = np.array([test or (math.nan,) * 4 for test in tests]).T
    return table | dict(zip(("test_df", "test_sum_sq", "test_f", "test_p"), columns, strict=True))


def _check_comparable(first: Estimate, other: Estimate, number: int) -> None:
    ours, theirs = first.measurement.moments, other.measurement.moments
    a, b = ours.tally, theirs.tally
    same_table = a.missing + a.zero_weight == b.missing + b.zero_weight
    responses = [estimate.design.spec.responses[0] for estimate in (first, other)]
    named = first.design.spec.recipe.formula and other.design.spec.recipe.formula
    if named and responses[0].features != responses[1].features:
        problem = f"have different responses ({responses[0].name} and {responses[1].name})"
        advice = "Their errors are in different units."
    elif a.used != b.used or (same_table and a.left_out_checksum != b.left_out_checksum):
        problem = f"were fitted on different rows ({a.used:,} and {b.used:,} used)"
        advice = "Remove the rows that have a missing value in any of the models, and fit again."
    elif first.nobs != other.nobs or not (
        math.isclose(ours.weight_sum, theirs.weight_sum, rel_tol=1e-10)
        and math.isclose(a.log_weight_sum, b.log_weight_sum, rel_tol=1e-10, abs_tol=1e-10 * a.used)
    ):
        problem, advice = "have different weights", "Fit them with the same ones."
    elif not _same_response(first, other):
        problem = "were fitted on different rows or weights: their responses differ in mean or spread"
        advice = "Fit them to the same data."
    else:
        return
    raise DataError(f"Models 1 and {number} {problem}, so they cannot be compared. {advice}")


def _same_response(*estimates: Estimate) -> bool:
    if not all(estimate.has_cross_products for estimate in estimates):
        return True
    (mean, spread), (other_mean, other_spread) = map(_response_summary, estimates)
    tolerance = 1e-10 * spread + 4e-16 * abs(mean)
    return abs(mean - other_mean) <= tolerance and abs(spread - other_spread) <= tolerance


def _response_summary(estimate: Estimate) -> tuple[float, float]:
    """The weighted mean and standard deviation of the response."""
    gram, response = estimate.measurement.moments.gram, estimate.problem.columns.responses()[:1]
    offset, response[0, 0] = response[0, 0].real, 0
    mean = multiply(gram[:1].copy(), response, True)[0, 0].real / estimate.scaled_weight_sum
    response[0, 0] = -mean
    variance = max(cross_products(gram, response)[0, 0].real, 0) / estimate.scaled_weight_sum
    return (offset + mean) * estimate.response_unit, math.sqrt(variance) * estimate.response_unit


def _test(a: Estimate, b: Estimate, models: Sequence[Estimate]) -> tuple[float, float, float, float] | None:
    """(Δdf, Δrss, F, p), or None if neither model holds the other and more."""
    small, large = sorted((a, b), key=lambda estimate: estimate.rank)
    if small.rank == large.rank or (inner := _within(small, large)) is None:
        return None
    gram, whitener = large.problem.moments.gram, large.problem.factorisation.whitener
    # The small model's orthonormal columns and its residual, in the large one's orthonormal coordinates.
    rows = np.vstack([inner.factorisation.whitener, inner.factorisation.in_basis[-1:]])
    coordinates = multiply(np.ascontiguousarray(multiply(gram, rows, True).T), whitener, True).real
    directions = np.linalg.qr(coordinates[:-1].T, "complete")[0][:, small.rank :].T
    effects = directions @ coordinates[-1]
    count, squares = len(effects), large.in_squared_units(effects @ effects)
    f, df = large.f_statistic(effects, directions), large.test_df
    if large.robust is None and large.rss > 0:
        holders = (model for model in models if model.rank > large.rank and _within(large, model))
        widest = max(holders, key=lambda model: model.rank, default=large)
        if widest.sigma > 0:
            f, df = f * (large.sigma / widest.sigma) ** 2, widest.residual_df
    return count, squares, f, float(f_tail(f, count, df))


def _within(small: Estimate, large: Estimate) -> Problem | None:
    """The small model written in the large one's basis, if the large one's columns span it. Else None."""
    if not (small.solution.classical and large.solution.classical):
        return None
    if (sources := _basis_map(small.design, large.design)) is None:
        return None
    outer, sample = large.problem, large.measurement.unweighted or large.measurement.moments
    units = large.units[:, sources[: small.units.shape[1]]]
    columns = small.design.in_basis(units, sample.rearranged(sources))
    places = np.column_stack([columns.places[:, 0], sources[columns.places[:, 1]]])
    inner = Problem(replace(columns, layout=outer.columns.layout, places=places), outer.moments)
    # Columns that share only their names with the large model's would give another fit.
    unit = math.ldexp(1.0, int(columns.exponents[-1])) / math.sqrt(outer.moments.tally.weight_unit)
    refitted, own = math.sqrt(inner.factorisation.rss[0]) * unit, math.sqrt(small.rss) * small.residual_unit
    if inner.factorisation.rank != small.rank or not math.isclose(refitted, own, rel_tol=1e-9):
        return None
    # With the small model's columns after its own, the large one must gain no rank.
    count, kept = outer.columns.predictors, outer.columns.places[:, 0] < outer.columns.predictors
    joined = replace(
        outer.columns,
        places=np.vstack([outer.columns.places[kept], places + np.array([count, 0])]),
        entries=np.concatenate([outer.columns.entries[kept], columns.entries]),
        exponents=np.concatenate([outer.columns.exponents[:count], columns.exponents]),
        predictors=count + columns.predictors,
    )
    return inner if Problem(joined, outer.moments).factorisation.rank == large.rank else None


def _basis_map(small: Design, large: Design) -> np.ndarray | None:
    """For each basis column of `small`, the same one of `large`; None if one is not there."""
    ours, theirs = small.basis, large.basis
    factors = {factor.expression: index for index, factor in enumerate(large.spec.factors)}
    sparse = {name: theirs.first_sparse + index for index, name in enumerate(large.sparse_names)}
    sources = np.empty(ours.size, np.int64)
    try:
        variables = [0, *(large.tile_column[variable] for variable in small.spec.variables)]
        cells = []
        for factor, levels in zip(small.spec.factors, small.levels, strict=True):
            positions = large.levels[index := factors[factor.expression]].positions(levels.values)
            if (positions < 0).any():
                return None
            cells.append([(index, int(position)) for position in positions])
        slots = {((), monomial): start for monomial, start in ours.tile_column.items()} | ours.offsets
        for (members, monomial), start in slots.items():
            mapped = tuple(sorted(variables[v] for v in monomial))
            for offset, cell in enumerate(product(*(cells[member] for member in members))):
                sources[start + offset] = theirs.index(mapped, sorted(cell))
        sources[ours.first_sparse :] = [sparse[name] for name in small.sparse_names]
    except KeyError:
        return None
    return sources
