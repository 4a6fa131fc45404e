"""F tests of the coefficients: ANOVA, and Wald tests of linear restrictions.

With the effects γ = Qᵀy, the coefficients are β = Rᵀγ. So Lβ = c restricts γ along the rows of LRᵀ, and
once those are made orthonormal in double-double, the test is well conditioned in any units.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from truefit.core.kernels.linalg import add_into, eliminate, multiply, orthogonalise
from truefit.errors import OptionError
from truefit.inference.distributions import f_tail
from truefit.inference.estimate import Estimate
from truefit.inference.restrictions import read_restrictions
from truefit.inference.tables import Table


def _near_one(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Double-double rows, each divided by the power of two that brings it near 1; and the exponents."""
    shifts = np.frexp(np.abs(rows.real).max(axis=1, initial=0))[1]
    return np.ascontiguousarray(rows * np.ldexp(1.0, -shifts)[:, None]), shifts


def scaled_root(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """Rᵀ, [column, rank], in double-double, as `_near_one` gives it."""
    factorisation = estimate.problem.factorisation
    count = len(factorisation.aliased)
    return _near_one(factorisation.in_model[:count, :count][~factorisation.aliased].T)


def orthonormalise(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gram-Schmidt of double-double rows A: the orthonormal N = M A, M, and the length that each row adds.

    Elimination comes first, so that the cross-products do not square the condition of A.
    """
    reduced = rows.copy()
    mixing = eliminate(reduced, len(rows))
    inverse, squares = orthogonalise(multiply(reduced, reduced, True), len(rows), np.zeros(len(rows)))
    return multiply(inverse, reduced, False).real, multiply(inverse, mixing, False), np.sqrt(squares)


def anova_table(estimate: Estimate, type: int = 1) -> Table:
    """What each term explains: after the terms before it (type 1), or after all that do not contain it (2).

    F uses the fit's covariance. A term that is wholly aliased has no row.
    """
    estimate.require_classical("An ANOVA")
    if isinstance(type, bool) or type not in (1, 2, "I", "II"):
        raise OptionError(f"type must be 1 (sequential) or 2, not {type!r}.")
    effects = estimate.effects
    squares, counts, f = [], [], []
    for directions in _sequential(estimate) if type in (1, "I") else _marginal(estimate):
        own = effects[directions] if isinstance(directions, slice) else directions @ effects
        squares.append(estimate.in_squared_units(own @ own))
        counts.append(len(own))
        f.append(estimate.f_statistic(own, directions))
    df = np.array([*counts, round(estimate.residual_df)])
    sum_sq, statistics = np.array([*squares, estimate.in_squared_units(estimate.rss)]), np.array([*f, np.nan])
    return {
        "term": [*estimate.estimable_terms, "Residuals"],
        "df": df,
        "sum_sq": sum_sq,
        "mean_sq": sum_sq / np.where(df > 0, df, np.nan),
        "f": statistics,
        "p": f_tail(statistics, df, estimate.test_df),
    }


def _sequential(estimate: Estimate) -> Iterator[np.ndarray | slice]:
    places = np.cumsum(~estimate.problem.factorisation.aliased) - 1
    for columns in estimate.estimable_terms.values():
        yield slice(places[columns[0]], places[columns[-1]] + 1)


def _marginal(estimate: Estimate) -> Iterator[np.ndarray | slice]:
    """The directions that dropping a term loses, beyond those lost with the terms that contain it."""
    root, terms = scaled_root(estimate)[0], estimate.estimable_terms
    crossed = {term.name: set(term.parts) for term in estimate.design.spec.terms}
    interactions = [name for name in terms if len(crossed.get(name, ())) > 1]
    for name, columns in terms.items():
        above = [
            column for other in interactions if crossed[name] < crossed[other] for column in terms[other]
        ]
        yield orthonormalise(root[above + columns])[0][len(above) :]


def wald_test(estimate: Estimate, restrictions: Any, values: Any = None) -> dict[str, float]:
    """F = (Lβ - c)ᵀ (L cov β Lᵀ)⁻¹ (Lβ - c) / q for q restrictions Lβ = c, given as text or as L and c."""
    estimate.require_classical("A Wald test")
    factorisation, exponents = estimate.problem.factorisation, estimate.problem.columns.exponents
    names, count = estimate.design.names, len(estimate.design.names)
    matrix, targets = read_restrictions(restrictions, values, estimate.design)
    for column in np.flatnonzero(factorisation.aliased & matrix.any(axis=0))[:1]:
        raise OptionError(f"{names[column]} is aliased, so it has no coefficient to test. Leave it out.")
    root, shifts = scaled_root(estimate)
    to_scaled = exponents[-1] - exponents[:count]
    # Each restriction is divided by a power of two, so that nothing overflows.
    sizes = np.where(matrix != 0, np.frexp(matrix)[1] + to_scaled + shifts, -9999).max(axis=1, keepdims=True)
    scaled = np.ldexp(matrix, to_scaled - sizes).astype(np.complex128)
    directions, mixing, _ = orthonormalise(multiply(scaled * np.ldexp(1.0, shifts), root, False))
    gaps = multiply(-factorisation.in_model[count : count + 1, :count], scaled, True)
    add_into(gaps, -np.ldexp(targets[None], -sizes.T))
    f = estimate.f_statistic(multiply(gaps, mixing, True).real[0], directions)
    df = estimate.test_df
    return {"f": f, "df1": len(matrix), "df2": df, "p": float(f_tail(f, len(matrix), df))}
