"""The statistics of a `Fit`."""

from typing import Any

from truefit.inference.tables import coefficient_table, metrics
from truefit.model.base import FitBase
from truefit.model.tables import as_frame


class FitStatistics(FitBase):
    def coefficients(self, level: float = 0.95) -> Any:
        """A row for each term: term, estimate, stderr, t, p, lower, upper."""
        return as_frame(coefficient_table(self.estimate, level), self.is_pandas)

    def metrics(self) -> dict[str, Any]:
        """r2, adj_r2, mse, rmse, sigma, rss, f, loglik, aic, bic and more, by name."""
        return metrics(self.estimate)
