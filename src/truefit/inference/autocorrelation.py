"""The Newey-West meat, Σᵢⱼ (1 - |i - j| / (L + 1))₊ sᵢsⱼᵀ, with the rows used taken as consecutive.

Rows i and j share L + 1 - |i - j| windows of L + 1 rows, so it is Σ uuᵀ / (L + 1) over the sums u of
all such windows. That costs the same for any L.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from truefit.engine.dataset import Dataset
from truefit.formula.batch import Batch
from truefit.inference.estimate import Estimate
from truefit.inference.whitened import Run, Whitened


class _Stretch(NamedTuple):
    """Consecutive scores, as if zeros came before and after them."""

    windows: np.ndarray  # Σ uuᵀ
    head: np.ndarray  # the first L scores, or all if there are fewer
    tail: np.ndarray  # the last L, latest first


def newey_west_meat(estimate: Estimate, dataset: Dataset, lags: int) -> np.ndarray:
    return dataset.scan(partial(_batch_stretch, estimate, lags), partial(_join, lags)).windows / (lags + 1)


def _batch_stretch(estimate: Estimate, lags: int, batch: Batch, _position: int) -> _Stretch:
    rows = Whitened(estimate, batch)
    rows.length = max(rows.length, lags)
    return rows.fold(partial(_stretch, lags), partial(_join, lags))


def _stretch(lags: int, run: Run) -> _Stretch:
    scores, width = np.multiply(run.q, run.e, out=run.q), lags + 1
    windows = np.zeros((len(scores), len(scores)))
    if isinstance(run.counts, np.ndarray):
        # Each repeat past the first L + 1 only adds a window that is full of that row.
        scores /= run.counts
        windows = width**2 * (scores * np.maximum(run.counts - width, 0)) @ scores.T
        scores = np.repeat(scores, np.minimum(run.counts, width).astype(np.int64), axis=1)
    sums = _running_sums(scores, scores.shape[1] + lags)
    sums[:, width:] -= sums[:, :-width]
    return _Stretch(windows + sums @ sums.T, scores[:, :lags].copy(), scores[:, ::-1][:, :lags].copy())


def _running_sums(scores: np.ndarray, length: int) -> np.ndarray:
    """The sums of the first 1, 2, ..., `length` scores, with zeros after the last."""
    sums = np.zeros((len(scores), length))
    sums[:, : scores.shape[1]] = scores
    return np.cumsum(sums, axis=1, out=sums)


def _join(lags: int, a: _Stretch, b: _Stretch) -> _Stretch:
    """A window across the join holds the last k scores of a and the first L + 1 - k of b."""
    across = _running_sums(a.tail, lags) @ _running_sums(b.head, lags)[:, ::-1].T
    head, tail = np.hstack([a.head, b.head])[:, :lags], np.hstack([b.tail, a.tail])[:, :lags]
    return _Stretch(a.windows + b.windows + across + across.T, head, tail)
