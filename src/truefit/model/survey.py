"""`Survey`: one pass over the residuals, for the plots and findings that check a fit."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.formula.batch import Batch
from truefit.formula.encoding import numbers
from truefit.inference.estimate import Estimate
from truefit.inference.influence import batch_rows
from truefit.inference.tables import Table
from truefit.report.cloud import Cloud
from truefit.report.findings import outlier_limit
from truefit.report.plots.rows import quantile_cloud

_KEPT_ROWS = 8


class Survey(NamedTuple):
    residual_label: str
    residuals: Cloud  # against the fitted values
    quantiles: Cloud
    leverages: Cloud  # standardised residuals against leverage
    influential: Table  # the rows with the largest Cook's distance, in falling order
    outlying: Table  # those with the largest studentised residual
    outliers: int  # how many rows are past `outlier_limit`

    def merge(self, other: "Survey") -> "Survey":
        return Survey(
            self.residual_label,
            self.residuals.merge(other.residuals),
            self.quantiles.merge(other.quantiles),
            self.leverages.merge(other.leverages),
            _largest(_stacked(self.influential, other.influential), "cooks_distance"),
            _largest(_stacked(self.outlying, other.outlying), "studentized"),
            self.outliers + other.outliers,
        )


def survey(estimate: Estimate, data: Dataset) -> Survey:
    return data.scan(partial(_survey_batch, estimate), Survey.merge)


def _survey_batch(estimate: Estimate, batch: Batch, _position: int) -> Survey:
    rows, spec = batch_rows(estimate, batch), estimate.design.spec
    label, residuals, repeats = "residual", rows["residual"], None
    if spec.recipe.weights is not None:
        weights = numbers(batch, spec, spec.recipe.weights).astype(np.float64)
        weights[weights == 0] = np.nan
        if estimate.frequency:
            residuals, repeats = np.where(np.isnan(weights), np.nan, residuals), weights
        else:
            label, residuals = "residual × √weight", residuals * np.sqrt(weights)
    standardised = (
        rows["standardized"] if estimate.solution.classical else residuals / (estimate.sigma or math.nan)
    )
    limit = outlier_limit(estimate.nobs, estimate.residual_df)
    return Survey(
        label,
        Cloud.of(rows["fitted"], residuals),
        quantile_cloud(standardised, repeats),
        Cloud.of(rows["leverage"], rows["standardized"]),
        _largest(rows, "cooks_distance"),
        _largest(rows, "studentized"),
        int(np.count_nonzero(np.abs(rows["studentized"]) > limit)),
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


def _stacked(a: Table, b: Table) -> Table:
    return {name: np.concatenate([a[name], b[name]]) for name in a}
