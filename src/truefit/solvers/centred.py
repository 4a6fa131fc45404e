"""A problem with its intercept taken out: the form that penalised and iterative solvers work on."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from truefit.core.factorisation import cross_products
from truefit.core.kernels.linalg import add_into, multiply
from truefit.core.problem import Problem
from truefit.solvers.solution import Solution, user_coefficients


def _reciprocal(value: complex) -> complex:
    exact = 1 / (Fraction(value.real) + Fraction(value.imag))
    return complex(exact, exact - Fraction(float(exact)))


@dataclass(frozen=True, eq=False)
class Centred:
    """The scaled columns less their weighted means, then the responses likewise.

    The intercept is not among them. A model without an intercept keeps its columns as they are.
    """

    problem: Problem

    @property
    def size(self) -> int:
        """The number of slopes."""
        return self.problem.columns.predictors - self.problem.columns.intercept

    @cached_property
    def _rows_and_means(self) -> tuple[np.ndarray, np.ndarray]:
        columns, gram = self.problem.columns, self.problem.moments.gram
        rows = columns.dense()[int(columns.intercept) :]
        means = np.zeros((1, len(rows)), np.complex128)
        if columns.intercept:
            offsets = rows[None, :, 0].copy()
            rows[:, 0] = 0
            share = np.array([[_reciprocal(gram[0, 0])]])
            means = multiply(share, multiply(gram[:1].copy(), rows, True), False)
            rows[:, 0] = -means[0]
            add_into(means, offsets)
        return rows, means

    @property
    def rows(self) -> np.ndarray:
        """Each centred column as a combination of basis columns, in double-double."""
        return self._rows_and_means[0]

    @cached_property
    def gram(self) -> np.ndarray:
        """Σ w x xᵀ of the centred columns and responses, in double-double."""
        return cross_products(self.problem.moments.gram, self.rows)

    @property
    def weight(self) -> float:
        """Σ w, in the tally's weight unit, like `gram`."""
        return float(self.problem.moments.gram[0, 0].real)

    def solution(self, method: str, slopes: np.ndarray, **more: Any) -> Solution:
        """The solution with these slopes [response, slope] of the scaled columns, and the best intercept.

        `slopes` may be double-double. `more` are further fields of `Solution`.
        """
        count = len(slopes)
        weights = np.hstack([-slopes, np.eye(count)]).astype(np.complex128)
        residual = multiply(weights, self.rows, False)
        rss = np.maximum(cross_products(self.problem.moments.gram, residual).diagonal().real, 0)
        scaled = slopes.real
        if self.problem.columns.intercept:
            scaled = np.hstack([multiply(weights, self._rows_and_means[1], True).real, scaled])
        coef = user_coefficients(self.problem.columns, scaled)
        return Solution(method, coef, residual, rss, self.gram.diagonal().real[-count:].copy(), **more)
