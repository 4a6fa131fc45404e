"""`Estimate`: the state of a fitted model, and the numbers that follow from it directly."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truefit.core.kernels.linalg import add_into
from truefit.core.problem import Problem
from truefit.engine.measurement import Measurement
from truefit.errors import OptionError
from truefit.formula.batch import Batch
from truefit.formula.design import Design
from truefit.formula.encoding import encode
from truefit.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Robust:
    """A sandwich covariance. With R the factorisation's root, cov β = Rᵀ meat R for the scaled columns."""

    name: str  # as the summary states it
    meat: np.ndarray  # [rank, rank]: the covariance of Qᵀr, scaled, with any small-sample correction
    df: float  # degrees of freedom for t and F


@dataclass(frozen=True, eq=False)
class Estimate:
    """A model with one response. It holds no rows."""

    measurement: Measurement
    solution: Solution
    frequency: bool = False  # the weights count repeated rows
    robust: Robust | None = None

    @property
    def design(self) -> Design:
        return self.measurement.design

    @property
    def problem(self) -> Problem:
        return self.measurement.problem

    @property
    def units(self) -> np.ndarray:
        return self.measurement.moments.tally.units

    @property
    def response_unit(self) -> float:
        """The power of two that turns a scaled response or fitted value into the user's units."""
        return math.ldexp(1.0, int(self.problem.columns.exponents[-1]))

    @property
    def residual_unit(self) -> float:
        """The power of two that turns a scaled √w r into the user's units."""
        return self.response_unit / math.sqrt(self.measurement.moments.tally.weight_unit)

    @property
    def nobs(self) -> int:
        """The rows used, each counted by its weight if that is a frequency."""
        moments = self.measurement.moments
        return round(moments.weight_sum) if self.frequency else moments.tally.used

    @property
    def has_cross_products(self) -> bool:
        """False for a penalised fit to wide data, whose moments hold only Σw."""
        return len(self.measurement.moments.gram) == self.design.basis.size

    @property
    def rank(self) -> int:
        """Independent columns; for a fit without cross-products, the coefficients in use, up to n."""
        if self.has_cross_products:
            return self.problem.factorisation.rank
        return min(int(np.count_nonzero(self.solution.coef)), self.nobs)

    @property
    def residual_df(self) -> float:
        return self.nobs - (self.rank if self.solution.model_df is None else self.solution.model_df)

    @property
    def test_df(self) -> float:
        """The degrees of freedom of t and F."""
        return self.residual_df if self.robust is None else self.robust.df

    @property
    def scaled_weight_sum(self) -> float:
        return float(self.measurement.moments.gram[0, 0].real)

    def in_squared_units(self, squares: float) -> float:
        """A scaled sum of weighted squares in the user's units."""
        return float(squares) * self.residual_unit * self.residual_unit

    @property
    def rss(self) -> float:
        """Σ w r², scaled."""
        return float(self.solution.rss[0])

    @cached_property
    def explained(self) -> float:
        """The total sum of squares less `rss`, scaled."""
        if self.solution.tss is None:
            return float(np.sum(self.problem.effects**2))
        return float(self.solution.tss[0]) - self.rss

    @property
    def r2(self) -> float:
        """1 - rss / tss; uncentred without an intercept, and NaN for a constant response."""
        total = self.explained + self.rss
        return self.explained / total if total > 0 else math.nan

    @property
    def mse(self) -> float:
        """Σ w r² / Σ w."""
        return self.rss / self.scaled_weight_sum * self.response_unit * self.response_unit

    @property
    def variance(self) -> float:
        """s² = rss / (n - rank), scaled."""
        return self.rss / self.residual_df if self.residual_df > 0 else math.nan

    @property
    def sigma(self) -> float:
        return math.sqrt(self.variance) * self.residual_unit

    @cached_property
    def stderr(self) -> np.ndarray:
        """√diag(s² (XᵀWX)⁻¹), or of the sandwich. NaN where aliased, and for a fit that is not classical."""
        if not self.solution.classical:
            return np.full(self.problem.columns.predictors, np.nan)
        factorisation = self.problem.factorisation
        # Each column is brought near 1 first: high powers of a far offset would overflow when squared.
        sizes = np.ldexp(1.0, np.frexp(np.abs(factorisation.root).max(axis=0, initial=0))[1])
        root = factorisation.root / sizes
        scaled = sizes * np.sqrt(np.maximum(np.einsum("ij,ij->j", root, self.spread(root)), 0))
        return np.where(factorisation.aliased, np.nan, self.problem.columns.to_user_units(scaled)[0])

    def spread(self, vectors: np.ndarray) -> np.ndarray:
        """cov(Qᵀy) times `vectors`, [rank, any]; scaled."""
        return vectors * self.variance if self.robust is None else self.robust.meat @ vectors

    @property
    def effects(self) -> np.ndarray:
        """Qᵀy, [rank], scaled, with 0 for the intercept."""
        return self.problem.effects[0, ~self.problem.factorisation.aliased]

    @cached_property
    def estimable_terms(self) -> dict[str, list[int]]:
        """The columns that are not aliased, of each term that has any."""
        aliased = self.problem.factorisation.aliased
        kept = {term: [j for j in columns if not aliased[j]] for term, columns in self.design.terms.items()}
        return {term: columns for term, columns in kept.items() if columns}

    def require_classical(self, what: str) -> None:
        if not self.solution.classical:
            raise OptionError(
                f"{what} cannot be computed for this fit ({self.solution.method}): the theory holds only at "
                "the least-squares optimum. Fit again without a penalty, with the default solver."
            )

    def f_statistic(self, effects: np.ndarray, directions: np.ndarray | slice) -> float:
        """F = dᵀ cov(d)⁻¹ d / q for the q `effects` d = N Qᵀy; NaN if cov(d) is singular.

        The `directions` N are orthonormal rows, or a slice of the identity.
        """
        if self.robust is None or self.rss == 0:
            with np.errstate(all="ignore"):
                return float(effects @ effects / len(effects) / self.variance)
        meat = self.robust.meat
        part = (
            meat[directions, directions]
            if isinstance(directions, slice)
            else directions @ meat @ directions.T
        )
        if not np.isfinite(part).all():
            return math.nan
        values, vectors = np.linalg.eigh(part)
        if values[0] <= 1e-14 * meat.trace():
            return math.nan
        return float(np.mean((effects @ vectors) ** 2 / values))

    def cancels(self, combination: np.ndarray, squares: float, tolerated: float) -> bool:
        """Whether terms over `tolerated` times longer cancel in a combination of squared length `squares`.

        Such a combination needs `exact=True` in `Block.combine`.
        """
        if not self.has_cross_products:
            return self.design.spec.recipe.sparse  # sparse columns are not shifted
        terms = combination.real[:, 1:] * self.measurement.moments.norms[1:]
        return bool(np.einsum("ij,ij->i", terms, terms).max(initial=0) > tolerated**2 * squares)

    @cached_property
    def _predictor(self) -> tuple[np.ndarray, bool]:
        """The fitted value in the basis, in the user's units; and whether it needs double-double."""
        fitted = self.problem.columns.responses()
        add_into(fitted, -self.solution.residual)
        exact = self.cancels(fitted, self.explained + self.rss, 30)
        return fitted * self.response_unit, exact

    def predict_batch(self, batch: Batch, unseen: str = "error") -> np.ndarray:
        """The fitted value of each row of a batch that has `spec.predictor_fields`; NaN if one is missing."""
        block = encode(batch, self.design, response=False, unseen=unseen)
        return block.combine(self.units, *self._predictor)[0]
