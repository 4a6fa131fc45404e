"""What every part of `Fit` builds on: its state, its headline numbers, and opening data for it."""

from dataclasses import dataclass
from operator import concat
from typing import Any

import numpy as np

from truefit.engine.binding import beside_name
from truefit.engine.dataset import Dataset
from truefit.engine.opening import open_data, open_predictors
from truefit.engine.scan import scan
from truefit.errors import OptionError, check_choice
from truefit.inference.estimate import Estimate
from truefit.model.options import DEFAULTS, Options
from truefit.model.scales import check_scales
from truefit.sources import Source
from truefit.sources.arrays import Extended


@dataclass(frozen=True, eq=False, repr=False)
class FitBase:
    estimate: Estimate
    options: Options = DEFAULTS
    is_pandas: bool = False  # the data were, so tables are

    @property
    def terms(self) -> list[str]:
        """The name of each coefficient, "Intercept" first."""
        return list(self.estimate.design.names)

    @property
    def coef(self) -> np.ndarray:
        """The coefficients, in the user's units; NaN for an aliased term."""
        return self.estimate.solution.coef[0].copy()

    @property
    def stderr(self) -> np.ndarray:
        return self.estimate.stderr.copy()

    @property
    def r2(self) -> float:
        return self.estimate.r2

    @property
    def mse(self) -> float:
        """Σ w r² / Σ w."""
        return self.estimate.mse

    @property
    def sigma(self) -> float:
        """The residual standard error, √(Σ w r² / (n - rank))."""
        return self.estimate.sigma

    @property
    def rank(self) -> int:
        return self.estimate.rank

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.estimate.nobs

    def predict(self, new: Any, *, unseen: str = "error", **reading: Any) -> np.ndarray:
        """One value for each row of `new`, whose columns are matched by name; NaN for an incomplete row.

        A category that the model has not seen is an error, or NaN with `unseen="missing"`.
        `reading` takes the file options of `fit`, such as `sheet`.
        """
        check_choice("unseen", unseen, ("error", "missing"))
        estimate, source = self.estimate, self._open_new(new, **reading)
        fields = estimate.design.spec.predictor_fields
        parts = scan(source, fields, lambda batch, _: [estimate.predict_batch(batch, unseen)], concat) or []
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0), *parts])

    def _open_new(self, new: Any, **reading: Any) -> Source:
        """Rows that need only the predictors: a table, a file, or a matrix with the columns in order."""
        return check_scales(self.estimate, open_predictors(new, self.estimate.design.spec, {}, reading))

    def _open_rows(self, data: Any, y: Any = None, weights: Any = None, **reading: Any) -> Dataset:
        """Rows with the response and weights too. After `fit_xy`, `data` is X with `y`, or (X, y)."""
        spec = self.estimate.design.spec
        recipe, extras = spec.recipe, {}
        if recipe.formula is None:
            if y is None and not (isinstance(data, tuple) and len(data) == 2):
                raise OptionError("This model came from fit_xy, so pass its data as the pair (X, y).")
            data, extras[recipe.responses[0]] = data if y is None else (data, y)
        if weights is not None and recipe.weights is None:
            raise OptionError("This model was fitted without weights, so it takes none here.")
        if weights is not None:
            extras[str(recipe.weights)] = weights
        elif recipe.weights == beside_name("weights"):
            raise OptionError("This model was fitted with an array of weights. Pass weights= here too.")
        if recipe.formula is None:
            source = open_predictors(data, spec, extras, reading)
        else:
            source = Extended(open_data(data, reading), extras) if extras else open_data(data, reading)
        return Dataset(source, spec, self.estimate.frequency)
