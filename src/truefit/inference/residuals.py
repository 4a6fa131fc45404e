"""Tests of the residuals, all from one pass: unequal variance, serial correlation, curvature, overfit."""

import math
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from truefit.core.kernels.linalg import orthogonalise
from truefit.engine.dataset import Dataset
from truefit.formula.batch import Batch
from truefit.inference.distributions import chi2_tail, f_tail
from truefit.inference.estimate import Estimate
from truefit.inference.influence import check_same_rows
from truefit.inference.whitened import Run, Whitened


class _Sums(NamedTuple):
    """Sums over consecutive rows. Residuals are in units of √(rss / n), and g is √w fitted²."""

    used: int
    squares: float  # Σ e², before that change of unit
    press: float
    variance_model: np.ndarray  # the cross-products of [1, the unweighted columns, e² - 1]
    curvature: np.ndarray  # [Qᵀg, gᵀe, gᵀg]
    steps: float  # Σ (eᵢ - eᵢ₋₁)²
    ends: np.ndarray  # the first and the last e; empty without rows

    def merge(self, other: "_Sums") -> "_Sums":
        totals = list(map(add, self[:-1], other[:-1]))
        totals[-1] += np.sum((other.ends[:1] - self.ends[1:]) ** 2)
        return _Sums._make([*totals, _ends(np.concatenate([self.ends, other.ends]))])


def _ends(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[:1], values[-1:]])


def residual_tests(estimate: Estimate, dataset: Dataset) -> dict[str, float]:
    """The tests by name, NaN where the model leaves one nothing to test.

    Breusch-Pagan regresses e² on the columns: n R² (Koenker), or half the explained sum (original).
    Durbin-Watson is Σ (eᵢ - eᵢ₋₁)² / Σ e². RESET is the F for adding fitted². PRESS is Σ (e / (1 - h))².
    """
    estimate.require_classical("Residual tests")
    sums = dataset.scan(partial(_batch_sums, estimate), _Sums.merge)
    check_same_rows(estimate, sums.used, sums.squares)
    n, df = estimate.nobs, estimate.residual_df
    defined = 1.0 if estimate.rss > 0 and df > 0 else math.nan
    explained, total, columns = _regress_last(sums.variance_model)
    original = defined * explained / 2 if columns else math.nan
    koenker = 2 * original * n / total if total > 1e-20 * n else math.nan

    projection, (slope, length) = sums.curvature[:-2], sums.curvature[-2:]
    new = float(length - projection @ projection)  # what the model's columns leave of g
    share = defined * min(float(slope) ** 2 / new / n, 1) if new > 1e-10 * length and df > 1 else math.nan
    reset = math.inf if share == 1 else (df - 1) * share / (1 - share)
    press = sums.press if estimate.rss > 0 else 0 * sums.press
    return {
        "breusch_pagan": koenker,
        "breusch_pagan_p": chi2_tail(koenker, columns),
        "breusch_pagan_df": columns,
        "breusch_pagan_original": original,
        "breusch_pagan_original_p": chi2_tail(original, columns),
        "durbin_watson": defined * float(sums.steps) / n,
        "reset": reset,
        "reset_p": float(f_tail(reset, 1, df - 1)),
        "reset_share": share,
        "press": estimate.in_squared_units(press),
        "loo_mse": press / estimate.scaled_weight_sum * estimate.response_unit * estimate.response_unit,
    }


def _regress_last(gram: np.ndarray) -> tuple[float, float, int]:
    """For the last column on the others, a constant first: explained and total squares, and their df."""
    noise = 1e-6 * np.sqrt(gram.diagonal())
    inverse, squares = orthogonalise(gram.astype(np.complex128), len(gram) - 1, noise)
    effects = inverse.real[:-1, :-1][squares[:-1] > 0] @ gram[:-1, -1]
    return float(effects[1:] @ effects[1:]), float(gram[-1, -1] - effects[0] ** 2), len(effects) - 1


def _batch_sums(estimate: Estimate, batch: Batch, _position: int) -> _Sums:
    rows, unit = Whitened(estimate, batch), math.sqrt(estimate.rss / max(estimate.nobs, 1)) or 1.0
    # These give the fitted value less its mean, whose square adds the same to the model as fitted² does.
    effects = estimate.effects / (np.abs(estimate.effects).max(initial=0) or 1)

    def step(run: Run) -> _Sums:
        roots, root_counts = rows.root_weights(run), np.sqrt(run.counts)
        e, loo = run.e / unit, run.e / run.slack()
        single = e / root_counts  # of one repeat
        columns = np.empty((rows.rank + 2, len(e)))
        columns[0], columns[-1] = root_counts, root_counts * (single * single - 1)
        np.multiply(run.q, root_counts / roots, out=columns[1:-1])
        g, steps = (effects @ run.q) ** 2 / roots, np.diff(single)
        curvature = np.append(run.q @ g, [g @ e, g @ g])
        squares, press = float(run.e @ run.e), float(loo @ loo)
        return _Sums(len(e), squares, press, columns @ columns.T, curvature, steps @ steps, _ends(single))

    return rows.fold(step, _Sums.merge)
