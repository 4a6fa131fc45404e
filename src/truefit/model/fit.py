"""`Fit`: the result of `fit` and `fit_xy`."""

from truefit.model.base import FitBase


class Fit(FitBase):
    """A fitted linear model. It is immutable and holds no rows."""
