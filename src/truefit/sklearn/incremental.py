"""`Incremental`: the estimators whose state is mergeable, so that `partial_fit` equals `fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from truefit.engine.measurement import Measurement
from truefit.errors import DataError, OptionError
from truefit.formula.design import design_of
from truefit.sklearn.base import LinearModel
from truefit.sklearn.fitted import Fitted
from truefit.sklearn.solving import Summed, read
from truefit.sklearn.validation import Rows


def measure_more(parts: Sequence[Fitted], rows: Rows, degree: int, intercept: bool) -> list[Measurement]:
    """The moments of each group of targets, over the rows of `parts` and these."""
    if not parts:
        return [data.measure() for data in rows.datasets(degree, intercept)]
    recipe, targets = parts[0].recipe, sum(len(part.recipe.responses) for part in parts)
    if (recipe.degree, recipe.intercept) != (degree, intercept):
        raise OptionError("degree and fit_intercept cannot change between calls of partial_fit. Call fit.")
    if (shape := (len(rows.names), rows.targets.shape[1])) != (len(recipe.others), targets):
        raise DataError(
            f"These rows have {shape[0]} features and {shape[1]} targets, but the earlier ones had "
            f"{len(recipe.others)} and {targets}. Call fit to start again."
        )
    if not parts[0].has_cross_products:
        raise OptionError(
            "fit kept no cross-products of these wide data, so partial_fit has nothing to add to. Use "
            "partial_fit from the first batch on."
        )
    if recipe.weights is not None and rows.weights is None:
        rows = rows._replace(weights=np.ones(len(rows.y)))
    if recipe.sparse:
        from scipy.sparse import csr_array

        rows = rows._replace(x=csr_array(rows.x))
    return [
        data.measure(after=replace(part.measurement, design=design_of(data.spec), folds=()))
        for part, data in zip(parts, rows.datasets(degree, intercept, recipe.sparse), strict=True)
    ]


class Incremental(LinearModel):
    def _solve(self, rows: Rows, groups: Sequence[Summed]) -> list[Fitted]:
        """The fit of each group of targets."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows alone. `y` may have a column for each of several targets."""
        return self._fit(
            X, y, sample_weight, lambda rows: self._solve(rows, [read(data) for data in self._datasets(rows)])
        )

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far, which are not kept."""

        def solve(rows: Rows) -> list[Fitted]:
            return self._solve(rows, measure_more(self._parts, rows, self.degree, self.fit_intercept))

        return self._fit(X, y, sample_weight, solve, reset=not self._parts)
