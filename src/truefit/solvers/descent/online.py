"""SGD on the rows alone, for what moments cannot describe: other losses, an l1 penalty, averaging, rows that
arrive over time, and very wide sparse matrices.

It minimises (1/n) Σ w L(xβ + b - y) + l2 ‖β‖²/2 + l1 ‖β‖₁.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from truefit.core.kernels.compiled import kernel, leaf
from truefit.core.kernels.simd import prefetch
from truefit.core.threads import single_threaded_blas

LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
RATES = ("decaying", "pa1", "pa2")
_NO_INDICES = np.empty(0, np.int32)
_STEEPEST = 1e12  # the greatest |L'| of a run without `guard`


class Steps(NamedTuple):
    """Step t is γ = `rate` / (t + `delay`)^`power`, or a passive-aggressive one of aggressiveness `rate`."""

    loss: int  # index into LOSSES
    epsilon: float
    kind: int  # index into RATES
    rate: float
    delay: float
    power: float
    l2: float
    l1: float
    average: float  # the step from which iterates are averaged; 0 for never
    guard: bool  # shorten a step that would overshoot its own row


class Scaling(NamedTuple):
    """Stepping by gain (x - centre) is stepping on standardised columns, if gain = 1/variance."""

    centres: np.ndarray
    gains: np.ndarray
    intercept_gain: float  # 0 without an intercept
    lazy: bool  # touch only a sparse row's own columns; then there is no centring or averaging


@dataclass
class Iterate:
    """Where a run stands. The last entry of each array is the intercept."""

    current: np.ndarray
    mean: np.ndarray
    t: float = 1.0


@leaf
def _loss_and_slope(loss: int, epsilon: float, error: float) -> tuple[float, float]:
    size = abs(error)
    if loss == 0 or (loss == 1 and size <= epsilon):
        return error * error / 2, error
    if loss == 1:
        return epsilon * (size - epsilon / 2), math.copysign(epsilon, error)
    if size <= epsilon:
        return 0.0, 0.0
    if loss == 2:
        return size - epsilon, math.copysign(1.0, error)
    return (size - epsilon) ** 2, math.copysign(2 * (size - epsilon), error)


@leaf
def _ask_for(array: np.ndarray, index: int) -> None:
    prefetch(np.int64(array.ctypes.data) + array.itemsize * index)


@kernel
def _epoch(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    steps: Steps,
    scaling: Scaling,
    beta: np.ndarray,
    mean: np.ndarray,
    owed: np.ndarray,
    t: float,
) -> float:
    """β ← (1 - γ l2 gain) β - γ w L' gain (x - centre) for each row of `order`. Returns Σ w L.

    The rows are CSR, or dense if `indptr` is empty. The l1 penalty is Tsuruoka's cumulative one: `owed`
    holds what each coefficient has been moved by it, and last, what any could have been.
    """
    centres, gains, lazy, size = scaling.centres, scaling.gains, scaling.lazy, len(beta) - 1
    x, columns, total = np.empty(size), np.arange(size).astype(np.uint64), 0.0
    # A lazy run shrinks a coefficient only when it is next used, by what has built up since.
    shrunk, shrunk_at, top = 0.0, np.zeros(size), max(gains.max(), 1e-300)
    for position in range(len(order)):
        i, count = order[position], size
        coming = order[min(position + 4, len(order) - 1)]
        _ask_for(y, coming)
        _ask_for(weights, coming)
        if len(indptr) == 0:
            for offset in range(0, min(size + 7, 64), 8):
                _ask_for(values, size * coming + offset)
            for j in range(size):
                x[j] = values[np.uint64(i * size + j)] - centres[j]
        elif lazy:
            for entry in range(indptr[coming], min(indptr[coming + 1], indptr[coming] + 56) + 7, 8):
                _ask_for(indices, entry)
                _ask_for(values, entry)
            following = order[min(position + 1, len(order) - 1)]
            for entry in range(indptr[following], indptr[following + 1]):
                _ask_for(beta, indices[entry])
                _ask_for(gains, indices[entry])
                _ask_for(shrunk_at, indices[entry])
            count = indptr[i + 1] - indptr[i]
            for k in range(count):
                j = indices[indptr[i] + k]
                columns[k], x[k] = j, values[indptr[i] + k]
                beta[j] *= math.exp((shrunk - shrunk_at[j]) * gains[j] / top)
        else:
            for j in range(size):
                x[j] = -centres[j]
            for entry in range(indptr[i], indptr[i + 1]):
                x[indices[entry]] += values[entry]
        fitted = length = 0.0
        for k in range(count):
            fitted, length = fitted + beta[columns[k]] * x[k], length + gains[columns[k]] * x[k] * x[k]
        error = fitted + beta[size] - y[i]
        loss, slope = _loss_and_slope(steps.loss, steps.epsilon, error)
        total += weights[i] * loss

        step = steps.rate / (t + steps.delay) ** steps.power if steps.power else steps.rate
        if steps.kind == 1:
            push = -slope * weights[i] * min(step, loss / length) if length else 0.0
        elif steps.kind == 2:
            push = -slope * weights[i] * loss / (length + 0.5 / step)
        elif steps.guard:
            reach = abs(error) / max(length + scaling.intercept_gain, 1e-300)
            push = -min(max(step * weights[i] * slope, -reach), reach)
        else:
            push = -step * min(max(slope, -_STEEPEST), _STEEPEST) * weights[i]
        owed[size] += step * steps.l1
        if lazy:
            shrunk += math.log(max(1 - step * steps.l2 * top, 1e-300))
            for k in range(count):
                j = indices[indptr[i] + k]
                beta[j] = beta[j] * max(1 - step * steps.l2 * gains[j], 0.0) + push * gains[j] * x[k]
                shrunk_at[j] = shrunk
        else:
            for k in range(size):  # with no indirection, this runs on vectors
                beta[k] = beta[k] * max(1 - step * steps.l2 * gains[k], 0.0) + push * gains[k] * x[k]
        for k in range(count if steps.l1 else 0):
            column = columns[k]
            moved, sign = beta[column], math.copysign(1.0, beta[column])
            if moved != 0:
                beta[column] = sign * max(
                    abs(moved) - (owed[size] * gains[column] + sign * owed[column]), 0.0
                )
                owed[column] += beta[column] - moved
        beta[size] += push * scaling.intercept_gain
        if 0 < steps.average <= t:
            for j in range(size + 1):
                mean[j] += (beta[j] - mean[j]) / (t - steps.average + 1)
        t += 1
    for j in range(size if lazy else 0):
        beta[j] *= math.exp((shrunk - shrunk_at[j]) * gains[j] / top)
    return total


class Online:
    """Epochs over a dense or canonical CSR matrix, which move `iterate` in place."""

    def __init__(
        self, x: Any, y: np.ndarray, weights: np.ndarray, scaling: Scaling, iterate: Iterate
    ) -> None:
        def plain(values: np.ndarray) -> np.ndarray:
            # Read-only views, so that one compiled kernel serves memory maps too.
            view = np.ascontiguousarray(values, np.float64).reshape(-1).view()
            view.flags.writeable = False
            return view

        dense = isinstance(x, np.ndarray)
        indptr, indices = (_NO_INDICES, _NO_INDICES) if dense else (x.indptr, x.indices)
        structure = (np.array(indptr, np.int64), np.require(indices, np.int32, ["C", "W"]))
        self.rows = (*structure, plain(x if dense else x.data), plain(y), plain(weights))
        self.scaling, self.iterate, self.owed = scaling, iterate, np.zeros(len(iterate.current))

    def epoch(self, steps: Steps, order: np.ndarray) -> float:
        """Returns the objective, with each row's loss as it was just before that row's step."""
        at, centres = self.iterate, self.scaling.centres
        with np.errstate(all="ignore"), single_threaded_blas():
            for beta in (at.current, at.mean):
                beta[-1] += centres @ beta[:-1]
            total = _epoch(*self.rows, order, steps, self.scaling, at.current, at.mean, self.owed, at.t)
            for beta in (at.current, at.mean):
                beta[-1] -= centres @ beta[:-1]
            at.t += len(order)
            slopes = at.current[:-1]
            return total / len(order) + steps.l2 * (slopes @ slopes) / 2 + steps.l1 * np.abs(slopes).sum()
