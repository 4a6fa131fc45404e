"""The cost as a function of the coefficients, known exactly from the moments.

A "vector" here is a double-double row with two parts: a combination of the basis columns, then the same
combination in terms of the model's scaled columns. So the residual y - Xθ is the vector [y - Tᵀθ, -θ].
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from truefit.core.factorisation import cross_products, factorise
from truefit.core.kernels.linalg import RESOLUTION, add_into, multiply
from truefit.core.problem import Problem
from truefit.solvers.centred import Centred


class Point(NamedTuple):
    residual: np.ndarray  # [1, vector]
    gap: float  # C(θ) - C(θ*), scaled


class Optimum(NamedTuple):
    residual: np.ndarray  # [1, vector]
    cost: float
    kept: np.ndarray  # [column]: not aliased
    orthonormal: np.ndarray  # [kept column, vector]


def minus(vector: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """vector - weights · rows, in double-double."""
    result = multiply(-weights[None].astype(np.complex128), rows, False)
    add_into(result, vector)
    return result


@dataclass(frozen=True, eq=False)
class Surface:
    """C(θ) = (Σ w r² + Σ λⱼ θⱼ²) / (2 Σw), for the scaled columns."""

    problem: Problem
    ridge: np.ndarray  # λ, [column]

    @property
    def basis_size(self) -> int:
        return len(self.problem.moments.gram)

    @property
    def weight(self) -> float:
        return float(self.problem.moments.gram[0, 0].real)

    @cached_property
    def columns(self) -> np.ndarray:
        """The vector of each model column, then of the response."""
        dense = self.problem.columns.dense()
        return np.hstack([dense, np.eye(len(dense), len(dense) - 1)])

    @cached_property
    def centred(self) -> np.ndarray:
        """`columns`, with all but the intercept less their means."""
        rows = self.columns.copy()
        if self.problem.columns.intercept:
            rows[1:, : self.basis_size] = Centred(self.problem).rows
            shifts = rows[1:, :1].copy()
            add_into(shifts, -self.columns[1:, :1])
            rows[1:, self.basis_size] = shifts[:, 0]
        return rows

    @cached_property
    def centred_products(self) -> np.ndarray:
        return self.products(self.centred)

    def squares(self, vectors: np.ndarray) -> np.ndarray:
        """Σ w a b for each pair of `vectors`, in double-double."""
        return cross_products(self.problem.moments.gram, vectors[:, : self.basis_size].copy())

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """`squares`, plus the penalty's part."""
        total = self.squares(vectors)
        if self.ridge.any():
            coefficients = vectors[:, self.basis_size :].real
            add_into(total, (coefficients * self.ridge) @ coefficients.T)
        return total

    @cached_property
    def optimum(self) -> Optimum:
        """The closed-form solution. No step uses it: it only tells how far there is to go."""
        size = len(self.ridge)
        if self.ridge.any():
            identity = np.eye(size + 1, dtype=np.complex128)
            noise = RESOLUTION * np.abs(self.centred[:, : self.basis_size].real) @ self.problem.moments.norms
            found = factorise(self.centred_products, identity, identity, noise, size)
            rows = multiply(found.in_model, self.centred, False)
        else:
            found = self.problem.factorisation
            rows = np.hstack([found.in_basis, found.in_model[:, :size]])
        kept = ~found.aliased
        return Optimum(rows[size:], float(found.rss[0]) / (2 * self.weight), kept, rows[:size][kept])

    def point(self, residual: np.ndarray) -> Point:
        """With δ the difference from the best residual, C - C* = Σ w δ² / (2 Σw): nothing cancels."""
        difference = residual.copy()
        add_into(difference, -self.optimum.residual)
        with np.errstate(all="ignore"):
            gap = float(self.products(difference)[0, 0].real) / (2 * self.weight)
        return Point(residual, max(gap, 0.0) if math.isfinite(gap) else math.inf)

    def coefficients(self, residual: np.ndarray) -> np.ndarray:
        """θ, [1, column], for the scaled columns."""
        return 0.0 - residual[:, self.basis_size :].real

    def gradient(self, residual: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """∇C = (λθ - XᵀWr) / Σw along each vector of `directions`, summed in double-double."""
        size = self.basis_size
        pull = multiply(self.problem.moments.gram, residual[:, :size].copy(), True).T
        pull = np.hstack([pull, residual[:, size:] * self.ridge])
        return -multiply(directions, pull, True)[:, 0].real / self.weight

    def rounding_cost(self, unit: float) -> float:
        """The cost of a relative error `unit` in each term of the best residual; 0 if it has none."""
        vectors = np.vstack([self.optimum.residual, self.columns[-1]])[:, : self.basis_size]
        terms, response = np.abs(vectors.real) @ self.problem.moments.norms
        return float(unit * terms) ** 2 / (2 * self.weight) if terms > 1e-20 * response else 0.0
