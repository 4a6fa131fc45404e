"""`OnMoments`: the system of rows that are summed up in `Moments`."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from truefit.core.factorisation import cross_products
from truefit.core.kernels.linalg import multiply
from truefit.core.moments import Moments
from truefit.core.problem import Problem
from truefit.engine.measurement import Measurement
from truefit.solvers.centred import Centred
from truefit.solvers.penalised.ridge import MomentRidge, gradient, input_noise
from truefit.solvers.penalised.system import Quadratic, Scorer, System
from truefit.solvers.solution import Solution


def mean_squares(residuals: np.ndarray, moments: Moments) -> np.ndarray:
    """Σ w r² / Σ w over the rows of `moments`, for each combination r of basis columns."""
    products = np.ascontiguousarray(multiply(moments.gram, residuals, True).T)
    sums = [
        multiply(products[i : i + 1], residuals[i : i + 1], True).real.item() for i in range(len(products))
    ]
    return np.maximum(sums, 0) / moments.gram[0, 0].real


class OnMoments(System):
    def __init__(self, measurement: Measurement, moments: Moments | None = None) -> None:
        """The system of all the rows, or of those in `moments`."""
        problem = measurement.problem if moments is None else Problem(measurement.problem.columns, moments)
        self.measurement, self.centred = measurement, Centred(problem)
        self.weight, self.count = self.centred.weight, problem.moments.tally.used
        gram, size = self.centred.gram.real, self.centred.size
        spreads, floor = self._spreads()
        self.deviations = np.sqrt(np.where(spreads > floor, spreads, 0) / self.weight)
        self.squares = np.where(gram.diagonal()[:size] > floor, gram.diagonal()[:size], 0)
        self.products, self.totals = gram[size:, :size] * (self.squares > 0), gram.diagonal()[size:]

    def _spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """Σ w (x - mean)² of each column, and the sum of squares that rounding alone could give it."""
        centred, moments = self.centred, self.centred.problem.moments
        rows, squares = centred.rows[: centred.size].copy(), centred.gram.real.diagonal()[: centred.size]
        rows[:, 0] = 0
        means = multiply(moments.gram[:1].copy(), rows, True)[0].real / self.weight
        if not self.intercept:
            rows[:, 0] = -means
            squares = cross_products(moments.gram, rows).real.diagonal()
        # A column is constant if its spread is the rounding of the input, or that of float64 sums about a
        # centre that lies outside these rows. Products and sparse columns are never summed in float64.
        floor, layout = input_noise(centred.problem, rows) ** 2, centred.problem.columns.layout
        if len(layout.products) == 0:
            dense = slice(1, len(moments.tally.rounding))
            floor += 1e-14 * (rows[:, dense].real @ moments.gram[0, dense].real) ** 2 / self.weight
        return squares, floor

    @cached_property
    def _gram(self) -> np.ndarray:
        size, varies = self.centred.size, self.squares > 0
        return self.centred.gram.real[:size, :size] * np.outer(varies, varies)

    def gradient(self, slopes: np.ndarray, response: int) -> np.ndarray:
        return gradient(self.centred, slopes, response)

    def quadratic(self, response: int) -> Quadratic:
        accurate = partial(self.gradient, response=response)
        return Quadratic(
            self._gram, self.products[response], float(self.totals[response]), accurate, self.centred.gram
        )

    def ridge(self, l2: np.ndarray, alphas: np.ndarray, chosen: np.ndarray) -> MomentRidge:
        return MomentRidge(self.centred, l2, alphas, chosen)

    def solution(self, method: str, slopes: np.ndarray, **more: Any) -> Solution:
        return self.centred.solution(method, slopes, **more)

    def scorer(self, held_out: Moments) -> Scorer:
        """vᵀ H v / Σ w, where v = (-b, 1) and H holds the held-out products about our means."""
        rows, size = self.centred.rows, self.centred.size
        products = cross_products(held_out.gram, rows).real / held_out.gram[0, 0].real

        def score(slopes: np.ndarray, response: int) -> np.ndarray:
            weights = np.zeros((len(slopes), len(rows)), np.complex128)
            weights[:, :size], weights[:, size + response] = -slopes, 1
            rounded = weights.real.copy()
            scores = np.einsum("ij,ij->i", rounded @ products, rounded)
            if (cancels := rounded**2 @ np.abs(products.diagonal()) > 1e5 * scores).any():
                scores[cancels] = mean_squares(multiply(weights[cancels], rows, False), held_out)
            return scores

        return score
