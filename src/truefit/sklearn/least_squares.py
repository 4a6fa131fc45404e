"""`LinearRegression`."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from truefit.core.kernels.linalg import combine_rows, multiply
from truefit.core.problem import Problem
from truefit.errors import OptionError
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.incremental import Incremental
from truefit.sklearn.solving import Summed, unpenalised
from truefit.sklearn.validation import NOT_NEGATIVE, Rows
from truefit.solvers.centred import Centred
from truefit.solvers.penalised.dual import DualRidge
from truefit.sources.arrays import is_sparse

_TOL = 1e-6


class LinearRegression(Incremental):
    """Minimise Σ w (y - Xβ)². Among equally good β, take the shortest.

    The parameters and attributes are scikit-learn's, with `degree` for powers of each column. No singular
    value is cut off for being small: a column is dependent only if it is so to within its own rounding.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Incremental._parameter_constraints,
        "copy_X": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "n_jobs": [None, Integral],
        "positive": ["boolean"],
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = _TOL,
        n_jobs: int | None = None,
        positive: bool = False,
        degree: int = 1,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.degree = degree

    def _solve(self, rows: Rows, groups: Sequence[Summed]) -> list[Fitted]:
        found = [unpenalised(group, self.positive) for group in groups]
        part, steps = found[0]
        dual = steps[0].ridge if steps else None
        self._wide_spectrum = _spectrum_of_rows(dual) if isinstance(dual, DualRidge) else None
        if self.tol > _TOL and not (self.positive or is_sparse(rows.x)):
            values = self._spectrum(part)
            if len(values) and values[-1] < self.tol * values[0]:
                raise OptionError(
                    f"tol={self.tol:g} asks to cut off singular values that the data determine, which "
                    "truefit does not do. Leave tol out, or use Ridge to damp them."
                )
        return [part for part, _ in found]

    def _shaped(self, coef: np.ndarray, intercept: np.ndarray | None, rows: Rows) -> tuple[Any, Any]:
        """Unlike the penalised models, it keeps the row of a y that is a single column."""
        return coef[0] if rows.y.ndim == 1 else coef, super()._shaped(coef, intercept, rows)[1]

    def _first_part(self, attribute: str) -> Fitted:
        if not self._parts or not (self._parts[0].has_cross_products or self._wide_spectrum is not None):
            raise AttributeError(f"This LinearRegression has no attribute {attribute!r}.")
        return self._parts[0]

    def _spectrum(self, part: Fitted) -> np.ndarray:
        """The singular values that are not zero."""
        if part.has_cross_products:
            return _spectrum_of_moments(part.measurement.problem)
        return np.empty(0) if self._wide_spectrum is None else self._wide_spectrum

    @property
    def rank_(self) -> int:
        """The rank of X, once centred if there is an intercept."""
        part = self._first_part("rank_")
        if part.has_cross_products:
            return part.measurement.problem.factorisation.rank - part.recipe.intercept
        return len(self._spectrum(part))

    @property
    def singular_(self) -> np.ndarray:
        """The singular values of √w X, once centred if there is an intercept. They are computed on demand."""
        part = self._first_part("singular_")
        values, tally = self._spectrum(part), part.measurement.moments.tally
        count = min(tally.used + tally.zero_weight, part.solution.coef.shape[1] - part.recipe.intercept)
        return np.pad(values, (0, count - len(values)))


def _spectrum_of_moments(problem: Problem) -> np.ndarray:
    """Those of QᵀX, where Q is an orthonormal basis of the centred columns. Nothing is squared."""
    columns, centred = problem.columns, Centred(problem)
    first = int(columns.intercept)
    projected = combine_rows(problem.factorisation.whitener[first:], problem.moments.gram)
    triangle = multiply(projected, centred.rows[: centred.size], True).real
    unscaled = np.ldexp(triangle, columns.exponents[first : columns.predictors])
    return _singular_values(unscaled / np.sqrt(problem.moments.tally.weight_unit))


def _spectrum_of_rows(dual: DualRidge) -> np.ndarray:
    """From X Xᵀ = U (diag(λ) + Hᵀ H) Uᵀ, where H are the columns that the dual keeps apart."""
    values = np.sqrt(dual.values[dual.values > 0])[::-1]
    if len(dual.heavy) == 0:
        return values
    heavy = dual.h / np.sqrt(dual.l2[dual.heavy, None])
    beyond = dual.h[:, dual.values == 0] / np.linalg.norm(dual.h, axis=1, keepdims=True)
    rank = len(values) + np.count_nonzero(_singular_values(beyond) > 1e-13)
    return _singular_values(np.vstack([heavy, np.diag(np.sqrt(dual.values))]).T)[:rank]


def _singular_values(matrix: np.ndarray) -> np.ndarray:
    """Putting the longest columns first keeps the small values accurate."""
    order = np.argsort(-np.abs(matrix).max(axis=0, initial=0))
    return np.linalg.svd(matrix[:, order], compute_uv=False)
