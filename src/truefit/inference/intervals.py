"""Confidence and prediction intervals for new rows, and which of them lie outside the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from truefit.core.factorisation import cross_products
from truefit.engine.binding import beside_name
from truefit.errors import DataError, OptionError, TruefitError, check_choice
from truefit.formula.batch import Batch
from truefit.formula.encoding import encode, variable_values
from truefit.inference.distributions import t_critical
from truefit.inference.estimate import Estimate
from truefit.inference.tables import Table
from truefit.inference.whitened import CANCELLATION, combine_run, fold_runs, run_length
from truefit.sources import Source


def interval_table(
    estimate: Estimate,
    batch: Batch,
    kind: str = "prediction",
    level: float = 0.95,
    weights: Any = None,
    unseen: str = "error",
    stderr: bool = False,
) -> Table:
    """fit ± t* √(se² + s² / w) for a new observation of weight w, or fit ± t* se for the mean.

    `weights` is a number, an array for the batch, or the name of one of its columns.
    """
    check_choice("kind", kind, ("prediction", "confidence"))
    estimate.require_classical("Intervals")
    critical = t_critical(level, estimate.test_df)
    fit, errors = estimate.predict_batch(batch, unseen), fit_errors(estimate, batch)
    margin = errors
    if kind == "prediction":
        own = batch.columns[weights, "number"] if isinstance(weights, str) else weights
        margin = np.hypot(errors, observation_errors(estimate, own, batch.size))
    table = {"fit": fit, "lower": fit - critical * margin, "upper": fit + critical * margin}
    return table | {"extrapolated": extrapolated(estimate, batch)} | ({"stderr": errors} if stderr else {})


def interval_tables(
    estimate: Estimate,
    source: Source,
    kind: str = "prediction",
    level: float = 0.95,
    weights: Any = None,
    unseen: str = "error",
    stderr: bool = False,
) -> Iterator[tuple[Batch, Table]]:
    """`interval_table` of each batch. An array of `weights` has one for each row of the source."""
    check_choice("unseen", unseen, ("error", "missing"))
    column, fields = weights_column(estimate, source, kind, weights), estimate.design.spec.predictor_fields
    if column is not None:
        weights, fields = column, tuple(dict.fromkeys((*fields, (column, "number"))))
    each_row, start = np.ndim(weights) > 0, 0
    weights = np.asarray(weights) if each_row else weights
    for batch in source.batches(fields):
        own = weights[start : start + batch.size] if each_row else weights
        yield batch, interval_table(estimate, batch, kind, level, own, unseen, stderr)
        start += batch.size
    if each_row and len(weights) != start:
        raise DataError(f"There are {len(weights):,} weights for {start:,} new rows.")


def weights_column(estimate: Estimate, source: Source, kind: str, weights: Any) -> str | None:
    """The column of new rows that holds their weights: the one named, or else the fit's, if it is there."""
    if isinstance(weights, str):
        return source.resolve(weights)
    name = estimate.design.spec.recipe.weights
    if weights is not None or kind != "prediction" or name is None or estimate.frequency:
        return None
    try:
        return source.resolve(name)
    except TruefitError:
        return None


def observation_errors(estimate: Estimate, weights: Any, size: int) -> np.ndarray:
    """s / √w for each of `size` new observations. A fit with precision weights must be told their w."""
    name = estimate.design.spec.recipe.weights
    if weights is None and name is not None and not estimate.frequency:
        column = "" if name == beside_name("weights") else f", or give new rows the column {name!r}"
        raise OptionError(
            "This fit is weighted, so the scatter of a new observation depends on its weight. Pass weights= "
            f"(one number, or one for each row){column}. A confidence interval for the mean needs none."
        )
    try:
        values = np.broadcast_to(np.asarray(1 if weights is None else weights, np.float64), size)
    except (TypeError, ValueError):
        raise DataError("weights must be one number, or a number for each new row.") from None
    for value in values[(values < 0) | np.isinf(values)][:1]:
        raise DataError(f"A weight must be finite and not negative, but a new row has {value:g}.")
    with np.errstate(all="ignore"):
        return estimate.sigma / np.sqrt(values)


def fit_errors(estimate: Estimate, batch: Batch) -> np.ndarray:
    """The error of each fitted value: √(qᵀ cov(Qᵀy) q), with q the row in orthonormal coordinates."""
    whitener = estimate.problem.factorisation.whitener
    block = encode(batch, estimate.design, response=False, unseen="missing")
    exact, errors = estimate.cancels(whitener, 1, CANCELLATION), np.empty(batch.size)

    def fill(start: int, stop: int) -> None:
        q = combine_run(block, estimate.units, whitener, exact, (start, stop))
        with np.errstate(all="ignore"):
            errors[start:stop] = np.sqrt(np.maximum(np.einsum("ij,ij->j", q, estimate.spread(q)), 0))

    fold_runs(batch.size, run_length(len(whitener)), fill, lambda *_: None)
    return errors * estimate.response_unit


def extrapolated(estimate: Estimate, batch: Batch) -> np.ndarray:
    """Whether each row has a variable outside its fitted range, or breaks a relation that aliased a term."""
    spec, moments = estimate.design.spec, estimate.measurement.moments
    outside = np.zeros(batch.size, bool)
    columns = [variable_values(variable, batch, spec) for variable in spec.predictors]

    def mark(start: int, stop: int) -> None:
        """A run at a time, as the columns of a row-major matrix share their cache lines."""
        for values, (low, high) in zip(columns, moments.tally.ranges.T[1:], strict=False):
            outside[start:stop] |= (values[start:stop] < low) | (values[start:stop] > high)

    fold_runs(batch.size, 32_768, mark, lambda *_: None)
    if (aliased := np.flatnonzero(np.isnan(estimate.solution.coef[0]))).size:
        block = encode(batch, estimate.design, response=False, unseen="missing")
        for null in estimate.problem.factorisation.in_basis[aliased, None]:
            # No fitted row misses the relation by more than all of them together do.
            seen = np.sqrt(abs(cross_products(moments.gram, null)[0, 0].real))
            typical = np.abs(null.real[0]) @ moments.norms / moments.norms[0]
            outside |= np.abs(block.combine(estimate.units, null, False)[0]) > 4 * seen + 1e-6 * typical
    return outside
