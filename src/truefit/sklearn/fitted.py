"""`Fitted`: what an estimator keeps of a fit to one or more targets. It holds no rows."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from truefit.core.kernels.linalg import add_into
from truefit.core.moments import Moments, Tally
from truefit.engine.measurement import Measurement
from truefit.formula.design import design_of
from truefit.formula.encoding import encode
from truefit.formula.spec import Recipe, build_spec
from truefit.inference.estimate import Estimate
from truefit.sklearn.minimum_norm import METHOD
from truefit.solvers.dispatch import resolve
from truefit.solvers.penalised import Penalty
from truefit.solvers.solution import Solution
from truefit.sources.arrays import MatrixSource, is_sparse

_BLAS_TARGETS = 8  # from here on a matrix product beats a sweep for each target
_BLAS_ROWS = 2048
_MINIMUM_NORM_NOTE = (
    "coef_ fits equally well, but shares each effect among the dependent columns so as to be shortest."
)


@dataclass(frozen=True, eq=False)
class Fitted:
    measurement: Measurement
    solution: Solution
    penalty: Penalty | None = None
    alphas: tuple[float, ...] = ()  # the penalty's, for each target

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the factorisation, which is large; and as bytes, which joblib cannot map read-only.
        state = replace(self.measurement, folds=()), self.solution, self.penalty, self.alphas
        return _restore, (pickle.dumps(state),)

    @property
    def recipe(self) -> Recipe:
        return self.measurement.design.spec.recipe

    @property
    def has_cross_products(self) -> bool:
        return Estimate(self.measurement, self.solution).has_cross_products

    @property
    def _target_columns(self) -> np.ndarray:
        """Where the targets stand in the basis."""
        first = 1 + len(self.measurement.design.spec.predictors)
        return np.arange(first, first + len(self.recipe.responses))

    @cached_property
    def _predictor(self) -> tuple[np.ndarray, bool]:
        """Each fitted value in the basis, in the user's units; and whether any needs double-double."""
        columns, exact = self.measurement.problem.columns, False
        fitted = columns.responses()
        add_into(fitted, -self.solution.residual)
        if self.has_cross_products:
            lengths = self.measurement.moments.norms[self._target_columns, None]
            relative = fitted.real / np.where(lengths > 0, lengths, np.inf)
            exact = Estimate(self.measurement, self.solution).cancels(relative, 1.0, 30)
        return fitted * np.ldexp(1.0, columns.exponents[columns.predictors :, None]), exact

    def predict(self, x: Any) -> np.ndarray:
        """[target, row], in the shifted basis; not finite where a row is not."""
        design, units = self.measurement.design, self.measurement.moments.tally.units
        weights, exact = self._predictor
        if len(weights) >= _BLAS_TARGETS and self.recipe.degree == 1 and not (exact or self.recipe.sparse):
            return _by_blas(x, units, weights.real)
        if self.recipe.sparse:
            from scipy.sparse import csr_array

            x = csr_array(x)
        batches = MatrixSource(x, self.recipe.others, {}, self.recipe.sparse).batches(())
        parts = [encode(batch, design, response=False).combine(units, weights, exact) for batch in batches]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _measurement_of(self, target: int) -> Measurement:
        moments, others = self.measurement.moments, np.delete(self._target_columns, target)
        tally, gram = moments.tally, moments.gram
        units, rounding, ranges = (
            np.delete(a, others, -1) for a in (tally.units, tally.rounding, tally.ranges)
        )
        if self.has_cross_products:
            gram = np.ascontiguousarray(np.delete(np.delete(gram, others, 0), others, 1))
        spec = build_spec(self.recipe._replace(responses=(self.recipe.responses[target],)))
        tally = Tally(np.ascontiguousarray(units), rounding, ranges, tally.counts)
        return Measurement(design_of(spec), Moments(gram, tally))

    def estimate(self, target: int) -> Estimate:
        """The model of one target, as if it had been fitted alone."""
        measurement, whole, own = self._measurement_of(target), self.solution, slice(target, target + 1)
        if whole.method == METHOD and self.has_cross_products:
            # Standard errors exist only once the dependent columns are set aside.
            return Estimate(measurement, replace(resolve(measurement), notes=(_MINIMUM_NORM_NOTE,)))
        residual = np.delete(whole.residual[own], np.delete(self._target_columns, target), 1)
        tss = None if whole.tss is None else whole.tss[own]
        solution = replace(whole, coef=whole.coef[own], residual=residual, rss=whole.rss[own], tss=tss)
        if target and self.penalty is not None:  # `whole` describes the first target
            penalty = replace(self.penalty, alpha=(alpha := self.alphas[target]))
            freedom = resolve(measurement, penalty=penalty).model_df if self.has_cross_products else None
            details = {**whole.details, "alpha": alpha}
            solution = replace(solution, method=penalty.describe(alpha), model_df=freedom, details=details)
        return Estimate(measurement, solution)


def _by_blas(x: Any, units: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σₖ weights[r, k] zₖ for z = (1, x 2⁻ᵉ - centre), shifting a band of rows at a time."""
    columns, found = slice(1, 1 + x.shape[1]), np.empty((x.shape[0], len(weights)))
    scales, centres = units[:, columns]
    slopes, origin = (weights[:, columns] * scales).T, centres / scales
    with np.errstate(invalid="ignore"):
        for start in range(0, len(found), _BLAS_ROWS):
            band, out = x[start : start + _BLAS_ROWS], found[start : start + _BLAS_ROWS]
            np.matmul((band.toarray() if is_sparse(band) else band) - origin, slopes, out=out)
            out += weights[:, 0]
    return found.T


def _restore(state: bytes) -> Fitted:
    return Fitted(*pickle.loads(state))
