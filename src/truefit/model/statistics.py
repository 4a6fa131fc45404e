"""The statistics of a `Fit`. Most are imported on first use, so that a plain fit starts quickly."""

from typing import Any

import numpy as np

from truefit.inference.tables import coefficient_table, concatenate, metrics
from truefit.model.base import FitBase
from truefit.model.tables import as_frame


class FitStatistics(FitBase):
    def coefficients(self, level: float = 0.95) -> Any:
        """A row for each term: term, estimate, stderr, t, p, lower, upper."""
        return as_frame(coefficient_table(self.estimate, level), self.is_pandas)

    def metrics(self) -> dict[str, Any]:
        """r2, adj_r2, mse, rmse, sigma, rss, f, loglik, aic, bic and more, by name."""
        return metrics(self.estimate)

    def covariance(self) -> np.ndarray:
        """The covariance matrix of `coef`: the robust one, if the fit asked for that."""
        from truefit.inference.covariance import covariance_matrix

        return covariance_matrix(self.estimate)

    def intervals(
        self,
        new: Any,
        kind: str = "prediction",
        level: float = 0.95,
        weights: Any = None,
        *,
        unseen: str = "error",
        stderr: bool = False,
        **reading: Any,
    ) -> Any:
        """A row for each of `new`: fit, lower, upper, extrapolated, and on request the fit's stderr.

        `kind` is "prediction" for a new observation, or "confidence" for the mean. After a weighted fit the
        first needs `weights` (a number, an array or a column's name), unless `new` has the weights column.
        """
        from truefit.inference.intervals import interval_tables

        source = self._open_new(new, **reading)
        parts = interval_tables(self.estimate, source, kind, level, weights, unseen, stderr)
        return as_frame(concatenate([table for _, table in parts]), self.is_pandas or source.is_pandas)

    def inverse_predict(
        self, y: Any, level: float = 0.95, *, replicates: Any = 1, weights: Any = None
    ) -> Any:
        """The x at which the curve gives each y: y, x, stderr, lower, upper, extrapolated, note.

        y is on the scale of `predict`, and is the mean of `replicates` readings, each of weight `weights`.
        """
        from truefit.inference.inverse import inverse_table

        return as_frame(inverse_table(self.estimate, y, level, replicates, weights), self.is_pandas)

    def diagnostics(self, data: Any, y: Any = None, weights: Any = None, **reading: Any) -> Any:
        """A row for each row of the fitted data, NaN where it was left out.

        Columns: row, fitted, residual, leverage, standardized, studentized, cooks_distance, loo_residual.
        Pass `y` after `fit_xy`, and `weights` if the fit got them as an array.
        """
        from truefit.inference.influence import row_table

        rows = self._open_rows(data, y, weights, **reading)
        return as_frame(row_table(self.estimate, rows), self.is_pandas or rows.source.is_pandas)

    def residual_tests(
        self, data: Any, y: Any = None, weights: Any = None, **reading: Any
    ) -> dict[str, float]:
        """Breusch-Pagan, Durbin-Watson, RESET and the leave-one-out error, from the fitted data."""
        from truefit.inference.residuals import residual_tests

        return residual_tests(self.estimate, self._open_rows(data, y, weights, **reading))

    def vif(self) -> Any:
        """Variance inflation, a row for each column: column, term, vif, and the term's gvif, df, adjusted."""
        from truefit.inference.collinearity import vif_table

        return as_frame(vif_table(self.estimate), self.is_pandas)

    def anova(self, type: int = 1) -> Any:
        """Sequential (1) or type II (2) sums of squares: term, df, sum_sq, mean_sq, f, p."""
        from truefit.inference.hypotheses import anova_table

        return as_frame(anova_table(self.estimate, type), self.is_pandas)

    def wald(self, restrictions: Any, values: Any = None) -> dict[str, float]:
        """The F test of restrictions such as "a = b, 2*c + d = 1", or of matrix @ coef = values."""
        from truefit.inference.hypotheses import wald_test

        return wald_test(self.estimate, restrictions, values)
