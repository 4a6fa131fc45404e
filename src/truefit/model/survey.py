"""`Survey`: one pass over the residuals, for the plots and findings that check a fit."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.formula.batch import Batch
from truefit.formula.encoding import numbers
from truefit.inference.estimate import Estimate
from truefit.inference.influence import batch_rows, check_same_rows
from truefit.inference.tables import Table, concatenate
from truefit.report.cloud import Cloud
from truefit.report.findings import outlier_limit
from truefit.report.plots.rows import quantile_cloud

_KEPT_ROWS = 8


class Survey(NamedTuple):
    origin: str  # the name of the first file, if the rows come from files
    residual_label: str
    residuals: Cloud  # against the fitted values
    quantiles: Cloud
    leverages: Cloud  # standardised residuals against leverage
    influential: Table  # the rows with the largest Cook's distance, in falling order
    outlying: Table  # those with the largest studentised residual
    outliers: int  # how many rows are past `outlier_limit`
    squares: float  # Σ w r², scaled

    def require_own_rows(self, estimate: Estimate) -> None:
        """Leverage and findings mean nothing for rows that the model was not fitted to."""
        check_same_rows(estimate, self.residuals.total, self.squares)

    def merge(self, other: "Survey") -> "Survey":
        return Survey(
            self.origin,
            self.residual_label,
            self.residuals.merge(other.residuals),
            self.quantiles.merge(other.quantiles),
            self.leverages.merge(other.leverages),
            _largest(concatenate([self.influential, other.influential]), "cooks_distance"),
            _largest(concatenate([self.outlying, other.outlying]), "studentized"),
            self.outliers + other.outliers,
            self.squares + other.squares,
        )


def survey(estimate: Estimate, data: Dataset) -> Survey:
    return data.scan(partial(_survey_batch, estimate), Survey.merge)


def _survey_batch(estimate: Estimate, batch: Batch, _position: int) -> Survey:
    rows, spec = batch_rows(estimate, batch), estimate.design.spec
    label, residuals, repeats = "residual", rows["residual"], None
    if spec.recipe.weights is not None:
        weights = numbers(batch, spec, spec.recipe.weights).astype(np.float64)
        if estimate.frequency:
            repeats = weights
        else:
            label, residuals = "residual × √weight", residuals * np.sqrt(weights)
    standardised = (
        rows["standardized"] if estimate.solution.classical else residuals / (estimate.sigma or math.nan)
    )
    limit = outlier_limit(estimate.nobs, estimate.residual_df)
    return Survey(
        batch.origin,
        label,
        Cloud.of(rows["fitted"], residuals),
        quantile_cloud(standardised, repeats),
        Cloud.of(rows["leverage"], rows["standardized"]),
        _largest(rows, "cooks_distance"),
        _largest(rows, "studentized"),
        int(np.count_nonzero(np.abs(rows["studentized"]) > limit)),
        float(np.nansum((residuals / estimate.residual_unit) ** 2 * (1 if repeats is None else repeats))),
    )


def _largest(table: Table, column: str) -> Table:
    """The few rows in which `column` is largest in size, in falling order. NaN never counts."""
    order = -np.abs(table[column])
    rows = (
        np.argpartition(order, _KEPT_ROWS)[:_KEPT_ROWS] if len(order) > _KEPT_ROWS else np.arange(len(order))
    )
    rows = np.sort(rows[~np.isnan(order[rows])])
    rows = rows[np.argsort(order[rows], kind="stable")]
    return {name: np.asarray(values)[rows] for name, values in table.items()}
