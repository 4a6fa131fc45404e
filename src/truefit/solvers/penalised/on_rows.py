"""`OnRows`: the system of data too wide for a matrix of cross-products."""

from typing import Any, NamedTuple

import numpy as np

from truefit import limits
from truefit.core.kernels.linalg import add_into, multiply
from truefit.core.threads import single_threaded_blas
from truefit.engine.measurement import Measurement
from truefit.errors import DataError
from truefit.solvers.penalised.centring import centre
from truefit.solvers.penalised.dual import ConjugateRidge, DualRidge
from truefit.solvers.penalised.row_matrix import RowMatrix
from truefit.solvers.penalised.system import Quadratic, RidgeSolver, Scorer, System
from truefit.solvers.solution import Solution, user_coefficients

_SPARSE_DUAL_ROWS = 1_500


class Table(NamedTuple):
    """The scaled columns and responses of the rows in use, [column, row], each row times its √w."""

    x: Any  # dense or CSR
    y: np.ndarray
    roots: np.ndarray  # √w
    offsets: np.ndarray  # a constant that has been taken off each column, then off each response
    centres: np.ndarray  # [basis column]: the part of that which the basis itself does not take off

    def take(self, rows: np.ndarray) -> "Table":
        x = self.x.take(rows, 1) if isinstance(self.x, np.ndarray) else self.x[:, rows]
        return self._replace(x=x, y=self.y[:, rows], roots=self.roots[rows])


class OnRows(System):
    def __init__(self, measurement: Measurement, table: Table) -> None:
        """Takes `table` over, and centres it in place."""
        self.measurement, roots = measurement, table.roots
        self.weight, self.count = float(roots @ roots), len(roots)
        with np.errstate(all="ignore"), single_threaded_blas():
            x, y = centre(table.x, roots, self.intercept), centre(table.y, roots, self.intercept)
        if not max(x.squares.max(initial=0), y.squares.max()) < 1e250:
            raise DataError(
                "The values or weights span too many orders of magnitude to be squared in float64. Look for "
                "a stray huge value, or rescale the column."
            )
        self.x, self.y = RowMatrix(x.matrix, x.pending, roots), y.matrix
        # What has been subtracted here, and what in all, from the columns and then the responses.
        self._shifts = np.concatenate([x.means - x.pending, y.means]) * self.intercept
        self.table = table._replace(x=x.matrix, y=y.matrix, offsets=table.offsets + self._shifts)
        # A column is constant if its spread is no more than the rounding of its values.
        sizes = np.abs(x.means) + np.abs(x.means + table.offsets[: len(x.means)])
        varies = x.squares > self.weight * (1e-14 * np.abs(x.means) + 4e-16 * sizes) ** 2
        self.deviations = np.sqrt(x.squares * varies / self.weight)
        self.squares = x.squares * varies if self.intercept else x.squares + self.weight * x.means**2
        with self.threads():
            self.products = np.array([self.x.products(each) * (self.squares > 0) for each in self.y])
        self.totals = np.vecdot(self.y, self.y)
        self._last_gram = np.empty(0, np.int64), np.empty((0, 0))
        self._last_gradient: tuple[int, np.ndarray, np.ndarray] | None = None

    def gradient(self, slopes: np.ndarray, response: int) -> np.ndarray:
        if not slopes.any():
            return self.products[response]
        # A path starts each alpha from the slopes at which it has just checked the last.
        last = self._last_gradient
        if last is None or last[0] != response or not np.array_equal(last[1], slopes.real):
            pull = self.x.products(self.y[response] - self.x.combination(slopes.real))
            last = self._last_gradient = response, slopes.real.copy(), pull
        return last[2]

    def quadratic(self, response: int, chosen: np.ndarray) -> Quadratic:
        """For the `chosen` slopes, in rising order, none of them constant."""
        x, y = self.x.take(chosen), self.y[response]
        # One working set shares most of its columns with the last.
        before, known = self._last_gram
        is_old = np.isin(chosen, before, assume_unique=True)
        if is_old.any():
            places, new = np.searchsorted(before, chosen).clip(max=len(before) - 1), np.flatnonzero(~is_old)
            gram = known.take(places, 0).take(places, 1)
            gram[new] = x.take(new).gram(x)
            gram[:, new] = gram[new].T
        else:
            gram = x.gram(x)
        self._last_gram = chosen, gram
        return Quadratic(
            gram,
            self.products[response, chosen],
            float(self.totals[response]),
            lambda slopes: x.products(y - x.combination(slopes.real)),
            columns=x.stored if x.is_dense and len(chosen) > 2 * self.count else None,
        )

    @property
    def has_dual(self) -> bool:
        """Whether the rows are few enough for ridge to form their products."""
        return self.count <= (limits.COLUMNS if self.x.is_dense else _SPARSE_DUAL_ROWS)

    def ridge(self, l2: np.ndarray, alphas: np.ndarray, chosen: np.ndarray) -> RidgeSolver:
        if self.has_dual:
            return self.dual(l2, alphas, chosen)
        return ConjugateRidge(self.x, self.y, self.squares, l2, chosen)

    def dual(self, l2: np.ndarray, alphas: np.ndarray, chosen: np.ndarray) -> DualRidge:
        return DualRidge(self.x, self.y, self.squares, l2, chosen, float(alphas.min()), self.intercept)

    def solution(self, method: str, slopes: np.ndarray, **more: Any) -> Solution:
        columns, slopes = self.measurement.problem.columns, slopes.real
        rss = np.array(
            [np.sum((y - self.x.combination(b)) ** 2) for y, b in zip(self.y, slopes, strict=True)]
        )
        weights = np.hstack([np.zeros((len(slopes), int(self.intercept))), -slopes, np.eye(len(slopes))])
        owners, places = columns.places.T
        size = len(columns.layout.tile_columns)
        residual = np.array([np.bincount(places, w[owners] * columns.entries.real, size) for w in weights])
        scaled, residual = slopes, residual.astype(np.complex128)
        if self.intercept:
            # The basis is centred on the data, so its constant comes from the means, clear of any offset.
            means = np.concatenate([self.x.pending, np.zeros(len(slopes))])
            residual[:, 0] = -weights[:, 1:] @ (means + self._shifts)
            add_into(residual, multiply(residual, -self.table.centres[None].astype(np.complex128), True))
            scaled = np.column_stack([weights[:, 1:] @ (means + self.table.offsets), slopes])
        coef = user_coefficients(columns, scaled)
        return Solution(method, coef, residual, rss, self.totals, **more)

    def split(self, training: np.ndarray, held_out: np.ndarray) -> tuple["OnRows", Scorer]:
        """The system of some rows, and its scorer on others. Rows are counted among those in use."""
        fold, test = OnRows(self.measurement, self.table.take(training)), self.table.take(held_out)
        size = len(self.squares)
        x = RowMatrix(test.x, fold._shifts[:size] + fold.x.pending, test.roots)
        y = test.y - np.outer(fold._shifts[size:], test.roots)

        def score(slopes: np.ndarray, response: int) -> np.ndarray:
            sums = [np.sum((y[response] - x.combination(each.real)) ** 2) for each in slopes]
            return np.array(sums) / (test.roots @ test.roots)

        return fold, score
