"""What each row does to the fit."""

from functools import partial
from operator import iadd

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.errors import DataError
from truefit.formula.batch import Batch
from truefit.inference.estimate import Estimate
from truefit.inference.tables import Table, concatenate
from truefit.inference.whitened import Run, Whitened

_COLUMNS = ("fitted", "residual", "leverage", "standardized", "studentized", "cooks_distance", "loo_residual")


def batch_rows(estimate: Estimate, batch: Batch) -> Table:
    """A row for each of the batch, NaN if it is left out. Only a classical fit has the last five columns.

    With residual r and leverage h:  standardized t = √w r / (s √(1 - h)),
    studentized = t √((df - 1) / (df - t²)),  Cook's distance = t² h / (rank (1 - h)),  loo = r / (1 - h).
    A row with a frequency gets the values of one of its repeats.
    """
    return _measure_rows(estimate, batch, 0)[0][0]


def row_table(estimate: Estimate, dataset: Dataset) -> Table:
    """`batch_rows` for all the rows that the model was fitted to."""
    tables, used, squares = zip(*dataset.scan(partial(_measure_rows, estimate), iadd), strict=True)
    check_same_rows(estimate, sum(used), sum(squares))
    return concatenate(tables)


def _measure_rows(estimate: Estimate, batch: Batch, _position: int) -> list[tuple[Table, int, float]]:
    """The table, the number of rows used, and their Σ e²."""
    rows, df = Whitened(estimate, batch), estimate.residual_df
    table = dict(zip(_COLUMNS, np.full((len(_COLUMNS), batch.size), np.nan), strict=True))
    fitted, variance = estimate.predict_batch(batch, "missing"), estimate.variance or np.nan

    def fill(run: Run) -> np.ndarray:
        residual = run.e / rows.root_weights(run) * estimate.response_unit
        found = [fitted[run.rows], residual]
        if estimate.solution.classical:
            leverage, slack = np.minimum(run.leverage(), 1), run.slack()
            with np.errstate(all="ignore"):
                t = run.e / np.sqrt(run.counts * variance * slack)
                rest = np.maximum(df - t * t, 0) / (df - 1 if df > 1 else np.nan)
                found += [
                    leverage,
                    t,
                    t / np.sqrt(rest),
                    t * t * leverage / (rows.rank * slack),
                    residual / slack,
                ]
        for name, values in zip(_COLUMNS, found, strict=False):
            table[name][run.rows] = values
        return np.array([len(run.e), run.e @ run.e])

    used, squares = rows.fold(fill, iadd)
    return [({"row": batch.row_numbers(np.arange(batch.size)), **table}, int(used), float(squares))]


def check_same_rows(estimate: Estimate, used: int, squares: float) -> None:
    """Refuse rows whose number or Σ e² is not the fit's: their leverage and tests would mean nothing."""
    fitted = estimate.measurement.moments.tally.used
    tolerance = 1e-4 * estimate.rss + 1e-20 * abs(estimate.explained)
    if used != fitted or (estimate.solution.classical and abs(squares - estimate.rss) > tolerance > 0):
        reason = "have other values" if used == fitted else f"have {used:,} usable rows"
        raise DataError(
            f"Diagnostics need the {fitted:,} rows that the model was fitted to, but these data {reason}. "
            "For other rows, use predict or intervals."
        )
