"""Ridge, lasso and elastic net, on `Moments` or, for wide data, on the rows."""

from truefit.solvers.penalised.penalties import ElasticNet, Lasso, Penalty, Ridge

__all__ = ["ElasticNet", "Lasso", "Penalty", "Ridge"]
