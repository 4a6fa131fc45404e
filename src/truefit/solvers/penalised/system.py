"""`System`: centred columns and responses as the penalised solvers see them, from moments or from rows.

In the scaled units of `Columns`, with C = XᵀWX and c = XᵀWy, every penalty leads to
    minimise ½ bᵀC b - cᵀb + Σ l1ⱼ |bⱼ| + ½ Σ l2ⱼ bⱼ².
Slopes b are float64, or double-double where the columns are so alike that they cancel.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np

from truefit.core.threads import single_threaded_blas
from truefit.engine.measurement import Measurement
from truefit.solvers.penalised.penalties import Penalty, Ridge
from truefit.solvers.solution import Solution

# slopes [candidate, slope], response -> Σ w r² / Σ w on held-out rows, in scaled units
Scorer = Callable[[np.ndarray, int], np.ndarray]


class Quadratic(NamedTuple):
    """The squared error of one response as a function of some slopes."""

    gram: np.ndarray  # C in float64; all zero for a constant column
    products: np.ndarray  # c
    total: float  # yᵀWy
    gradient: Callable[[np.ndarray], np.ndarray]  # c - C b for double-double b, as accurately as is known
    exact: np.ndarray | None = None  # C in double-double
    columns: np.ndarray | None = None  # Xᵀ, if it is much smaller than C


class RidgeSolver(Protocol):
    """Solves (C + α diag(l2)) b = c for one l2 and any α."""

    def slopes(self, alpha: float, response: int) -> np.ndarray: ...

    def freedom(self, alpha: float) -> float:
        """The effective number of slopes, tr C (C + α diag(l2))⁻¹."""


class System(ABC):
    measurement: Measurement  # of all the rows, even if the system is a training fold
    weight: float  # Σ w, in the tally's weight unit
    count: int  # rows
    squares: np.ndarray  # Cⱼⱼ; 0 for a column that is constant, whose slope stays 0
    deviations: np.ndarray  # the weighted population standard deviation of each column; 0 if constant
    products: np.ndarray  # c, [response, slope]
    totals: np.ndarray  # yᵀWy, [response]

    @abstractmethod
    def gradient(self, slopes: np.ndarray, response: int) -> np.ndarray:
        """c - C b."""

    @abstractmethod
    def ridge(self, l2: np.ndarray, alphas: np.ndarray, chosen: np.ndarray) -> RidgeSolver:
        """A solver for these `alphas`, with the slopes that are not `chosen` held at 0."""

    @abstractmethod
    def solution(self, method: str, slopes: np.ndarray, **more: Any) -> Solution:
        """As `Centred.solution`."""

    @property
    def intercept(self) -> bool:
        return self.measurement.design.spec.intercept

    def threads(self) -> AbstractContextManager[None]:
        """Hold BLAS to one thread if the factorisations are too small to repay waking more."""
        size = len(self.squares)  # for a few columns, BLAS wakes none anyway
        return single_threaded_blas() if size > 32 and min(self.count, size) <= 1_000 else nullcontext()

    def exponents(self, response: int = 0) -> tuple[np.ndarray, int]:
        """The powers of two that scale each slope's column, and the response."""
        columns = self.measurement.problem.columns
        slopes = columns.exponents[int(columns.intercept) : columns.predictors]
        return slopes, int(columns.exponents[columns.predictors + response])

    def to_user_units(self, slopes: np.ndarray, response: int = 0) -> np.ndarray:
        ours, theirs = self.exponents(response)
        with np.errstate(over="ignore"):
            return np.ldexp(slopes.real, theirs - ours)

    def from_user_units(self, coef: np.ndarray, response: int = 0) -> np.ndarray:
        ours, theirs = self.exponents(response)
        return np.ldexp(np.asarray(coef, np.float64), ours - theirs)

    def squares_to_user_units(self, squares: Any, response: int = 0) -> np.ndarray:
        """For a mean squared error or the like."""
        with np.errstate(over="ignore"):
            return np.ldexp(squares, 2 * self.exponents(response)[1])

    def strengths(self, penalty: Penalty, response: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """l1 and l2 for alpha = 1."""
        ours, theirs = self.exponents(response)
        factors, share = penalty.factors_for(self.measurement.design), penalty.l1_share
        unit = self.measurement.moments.tally.weight_unit if isinstance(penalty, Ridge) else self.weight
        l1, l2 = unit * share * factors, unit * (1 - share) * factors
        if penalty.standardize:
            # Without an intercept a constant column still counts, and its own size is its scale.
            scales = np.where(self.deviations > 0, self.deviations, np.sqrt(self.squares / self.weight))
            return np.ldexp(l1 * scales, -theirs), l2 * scales**2
        # Past float64's range a penalty is all or nothing, but its proportions pick the shortest slopes.
        within = ours.clip(-450, 450)
        if abs(within.sum()) == 450 * len(ours) > 0:
            within = (ours - int(ours.mean() - np.sign(ours[0]) * 400)).clip(-450, 450)
        return np.ldexp(l1, (-ours - theirs).clip(-900, 900)), np.ldexp(l2, -2 * within)
