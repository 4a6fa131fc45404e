"""The compiled steps of the stochastic rules.

They work on the move d since the start of the epoch. A row holds its columns x and, last, its residual r
at that start, so its error is x·d - r. The rows of `state` are as wide, and are 0 in the last place.
"""

import math

import numpy as np

from truefit.core.kernels.compiled import kernel, routine
from truefit.core.kernels.simd import LANES, fma, lane_sum, load, plus, prefetch, splat, store, times

# Rows of `state`. PULL + RIDGE d is added to each row's gradient. MASK is 1 for a column and else 0.
MOVE, MASK, PULL, RIDGE, GRADIENT, MEAN, SQUARE = range(7)
STATE_ROWS = 7
_AHEAD = 6


@kernel
def row_steps(rows: np.ndarray, order: np.ndarray, state: np.ndarray, step: float, reach: float) -> float:
    """d ← d - γ (x·d - r) x for each row, with γ at most `reach`/‖x‖². Returns the greatest ‖x‖².

    A step of 1/‖x‖² fits its row exactly, so with a `reach` of 1 no row can overshoot.
    """
    width, longest = rows.shape[1], 0.0
    for t in range(len(order)):
        i, coming = order[t], rows.ctypes.data + order[min(t + _AHEAD, len(order) - 1)] * rows.strides[0]
        for offset in range(0, min(8 * width + 56, 512), 64):
            prefetch(np.int64(coming) + offset)
        fitted = squares = splat(0.0)
        for j in range(0, width, LANES):
            x = times(load(rows, i, j), load(state, MASK, j))
            fitted, squares = fma(x, load(state, MOVE, j), fitted), fma(x, x, squares)
        length = lane_sum(squares)
        longest = max(longest, length)
        push = (rows[i, width - 1] - lane_sum(fitted)) * min(step, reach / length)
        for j in range(0, width, LANES):
            move = load(state, MOVE, j)
            move = fma(fma(load(state, RIDGE, j), move, load(state, PULL, j)), -step, move)
            store(state, MOVE, j, fma(times(load(rows, i, j), load(state, MASK, j)), push, move))
    return longest


@routine
def _adam_direction(state: np.ndarray, j: int, gradient: float, t: float, adam: np.ndarray) -> float:
    """m̂ / (√v̂ + ε), after adding `gradient` to the running means m and v. `adam` is (β₁, β₂, ε)."""
    state[MEAN, j] += (1 - adam[0]) * (gradient - state[MEAN, j])
    state[SQUARE, j] += (1 - adam[1]) * (gradient * gradient - state[SQUARE, j])
    return state[MEAN, j] / (1 - adam[0] ** t) / (math.sqrt(state[SQUARE, j] / (1 - adam[1] ** t)) + adam[2])


@kernel
def batch_step(state: np.ndarray, counts: np.ndarray, step: float, divisor: int, adam: np.ndarray) -> None:
    """Step on the gradient summed so far: Adam's rule, or SGD's if `adam` is empty.

    `counts` is (rows in the sum, steps taken).
    """
    counts[1] += 1
    for j in range(state.shape[1] - 1):
        direction = (state[GRADIENT, j] + counts[0] * state[RIDGE, j] * state[MOVE, j]) / divisor
        if len(adam):
            direction = _adam_direction(state, j, direction, float(counts[1]), adam)
        state[MOVE, j] -= step * direction
        state[GRADIENT, j] = 0.0
    counts[0] = 0


@kernel
def batch_steps(
    rows: np.ndarray,
    order: np.ndarray,
    state: np.ndarray,
    counts: np.ndarray,
    step: float,
    batch_size: int,
    adam: np.ndarray,
) -> float:
    """Sum (x·d - r) x, and step after every `batch_size` rows. Returns the greatest ‖x‖²."""
    width, longest = rows.shape[1], 0.0
    for i in order:
        fitted = squares = splat(0.0)
        for j in range(0, width, LANES):
            x = times(load(rows, i, j), load(state, MASK, j))
            fitted, squares = fma(x, load(state, MOVE, j), fitted), fma(x, x, squares)
        error, longest = lane_sum(fitted) - rows[i, width - 1], max(longest, lane_sum(squares))
        for j in range(0, width, LANES):
            total = plus(load(state, GRADIENT, j), load(state, PULL, j))
            store(state, GRADIENT, j, fma(load(rows, i, j), error, total))
        counts[0] += 1
        if counts[0] == batch_size:
            batch_step(state, counts, step, batch_size, adam)
    return longest
