"""`LinearModel`: what all the estimators share."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted

from truefit.engine.dataset import Dataset
from truefit.errors import DataError, OptionError, check_whole
from truefit.model.fit import Fit
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.validation import (
    COUNT,
    Rows,
    check_parameters,
    check_predictors,
    check_rows,
    require_finite,
    require_valid_values,
)
from truefit.sources.arrays import is_sparse

if TYPE_CHECKING:
    from truefit.report.rendering import Rendered


class LinearModel(RegressorMixin, BaseEstimator):
    """y ≈ X coef_ + intercept_. With `degree`, each column of X is followed by its powers."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "fit_intercept": ["boolean"],
        "degree": [COUNT],
    }
    _multi_output: ClassVar[bool] = True
    _parts: Sequence[Fitted] = ()  # one for each group of targets
    fit_intercept: bool
    degree: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.multi_output = True, self._multi_output
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _datasets(self, rows: Rows, keep_sparse: bool = True) -> list[Dataset]:
        """One for each group of targets."""
        return rows.datasets(self.degree, self.fit_intercept, keep_sparse)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        solve: Callable[[Rows], Sequence[Fitted]],
        reset: bool = True,
    ) -> Self:
        """Validate, `solve`, and set `coef_` and `intercept_`. Without `reset`, the features are known."""
        check_parameters(self)
        rows = check_rows(self, X, y, sample_weight, reset, self._multi_output)
        before = 0 if reset or not self._parts else self._parts[0].measurement.moments.tally.used
        try:
            parts = solve(rows)
        except ValueError:
            require_valid_values(self, rows)
            raise
        for part in parts:
            if part.measurement.moments.tally.used != before + len(rows.y):
                require_valid_values(self, rows)
        coef = np.concatenate([part.solution.coef for part in parts], dtype=rows.dtype)
        coef[np.isnan(coef)] = 0
        intercept = coef[:, 0].copy() if self.fit_intercept else None
        self.coef_, self.intercept_ = self._shaped(coef[:, int(self.fit_intercept) :].copy(), intercept, rows)
        self._parts, self._published = parts, (self.coef_.copy(), np.array(self.intercept_))
        return self

    def _shaped(self, coef: np.ndarray, intercept: np.ndarray | None, rows: Rows) -> tuple[Any, Any]:
        """`coef_` and `intercept_`, from arrays with a row for each target."""
        return (
            coef[0] if len(coef) == 1 else coef,
            0.0 if intercept is None else intercept[0] if rows.y.ndim == 1 else intercept,
        )

    def _has_own_coef(self) -> bool:
        """Whether `coef_` is still as it was fitted."""
        return (
            bool(self._parts) and not is_sparse(self.coef_) and np.array_equal(self.coef_, self._published[0])
        )

    def predict(self, X: Any) -> np.ndarray:
        """One value for each row, or a row of values if there are several targets."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        x = check_predictors(self, X)
        degree = self._parts[0].recipe.degree if self._parts else self.degree
        is_intact = self._has_own_coef() and x.shape[1] == len(self._parts[0].recipe.others)
        if not is_intact or (degree == 1 and is_sparse(x)):
            return self._predict_from_attributes(x, degree)
        try:
            parts = [part.predict(x) for part in self._parts]
        except DataError:
            require_finite(self, x)
            raise
        found = parts[0] if len(parts) == 1 else np.hstack([part.T for part in parts]).T
        if not math.isfinite(np.einsum("i->", found[0])):
            require_finite(self, x)
        coef, intercept = self._published
        found = found[0] if coef.ndim == 1 else found.T
        if not np.array_equal(self.intercept_, intercept):
            found = found - intercept + self.intercept_
        return found.astype(np.result_type(x.dtype, coef.dtype), copy=False)

    def _predict_from_attributes(self, x: Any, degree: int) -> np.ndarray:
        require_finite(self, x)
        coef = self.coef_.toarray().squeeze(0) if is_sparse(self.coef_) else np.asarray(self.coef_)
        found = safe_sparse_dot(x, coef[..., ::degree].T)
        for k in range(2, degree + 1):
            power = x.astype(np.float64).power(k) if is_sparse(x) else x.astype(np.float64) ** k
            found = found + safe_sparse_dot(power, coef[..., k - 1 :: degree].T)
        return found + self.intercept_

    def summary(self, format: str = "text", *, target: int | None = None, **options: Any) -> "Rendered":
        """The fit as `Fit.summary` gives it. With several targets, `target` is the position of one."""
        check_is_fitted(self)
        if not (self._has_own_coef() and np.array_equal(self.intercept_, self._published[1])):
            raise OptionError(
                "coef_ or intercept_ was set by hand, so there is no fit to summarise. Fit again."
            )
        places = [(part, at) for part in self._parts for at in range(len(part.recipe.responses))]
        check_whole("target", target or 0, 0)
        if (target is None and len(places) > 1) or (target or 0) >= len(places):
            raise OptionError(
                f"Choose one of this model's targets: pass target=0 to target={len(places) - 1}."
            )
        part, at = places[target or 0]
        return Fit(part.estimate(at)).summary(format, **options)
