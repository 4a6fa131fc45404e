"""Linear combinations of the basis columns, row by row: predictions, residuals, whitened rows."""

import numpy as np

from truefit.core.kernels import dd
from truefit.core.kernels.compiled import kernel, leaf
from truefit.core.kernels.gathering import FLOAT64, Reader, are_adjacent
from truefit.core.kernels.gram import Sparse, row_entries
from truefit.core.kernels.registers import peek_transposed
from truefit.core.kernels.simd import LANES, fma, lane_sum, load, peek, peek_lanes, prefetch, splat, store
from truefit.core.kernels.tiles import pack

_AHEAD_BYTES = 4096


@leaf
def _combine_tile(
    weights: np.ndarray,
    r: int,
    width: int,
    count: int,
    exact: bool,
    hi: np.ndarray,
    lo: np.ndarray,
    ahead: int,
) -> None:
    """The tile's last column = Σₖ weights[r, k] zₖ over its first `width`.

    Meanwhile it prefetches from the address `ahead`, so that memory is never idle.
    """
    sums, zero = len(hi) - 1, splat(0.0)
    while width and weights[r, width - 1].real == 0:  # triangular weights cost half
        width -= 1
    blocked = 0 if exact else count - count % (4 * LANES)
    for i in range(0, blocked, 4 * LANES):
        a = b = c = d = zero
        for k in range(width):
            w = weights[r, k].real
            prefetch(ahead := ahead + 8 * LANES)
            a, b = fma(load(hi, k, i), w, a), fma(load(hi, k, i + LANES), w, b)
            c, d = fma(load(hi, k, i + 2 * LANES), w, c), fma(load(hi, k, i + 3 * LANES), w, d)
        for part, total in enumerate((a, b, c, d)):
            store(hi, sums, i + part * LANES, total)
    for i in range(blocked, count, LANES):
        store(hi, sums, i, zero)
        store(lo, sums, i, zero)
    for k in range(width if blocked < count else 0):
        weight = weights[r, k]
        for i in range(blocked, count if weight.real != 0 else 0, LANES):
            if exact:
                pair = (load(hi, sums, i), load(lo, sums, i))
                pair = dd.add_product(pair, weight, (load(hi, k, i), load(lo, k, i)))
                store(hi, sums, i, pair[0])
                store(lo, sums, i, pair[1])
            else:
                store(hi, sums, i, fma(load(hi, k, i), weight.real, load(hi, sums, i)))


@leaf
def _matrix_width(reader: Reader, weights: np.ndarray) -> int:
    """The number of basis columns that one combination takes from a plain row-major matrix; else 0."""
    table, width = reader.table, len(reader.table)
    if len(weights) != 1 or weights.shape[1] != width or table[0, 0] or len(reader.cells):
        return 0
    # In a prediction, one repeated zero stands in for each response.
    while width > 1 and table[width - 1, 1] == 0 and weights[0, width - 1].real == 0:
        if table[width - 1, 2] != FLOAT64 or peek(table[width - 1, 0], np.float64) != 0:
            break
        width -= 1
    return width if are_adjacent(reader, 1, width) else 0


@kernel
def combine_matrix(
    reader: Reader, weights: np.ndarray, start: int, stop: int, out: np.ndarray, offset: int
) -> int:
    """`combine` in float64, straight from the rows of a matrix, and rounded as in a tile.

    Returns the first row that it leaves to `combine`: it stops at other input, NaN or infinity.
    """
    width = _matrix_width(reader, weights)
    if width == 0:
        return start
    units, stride = reader.units, reader.table[1, 1]
    squared, end = 1 + (width - 1) // LANES * LANES, stop - (stop - start) % LANES
    for i in range(start, end, LANES):
        row, total = reader.table[1, 0] - 8 + i * stride, splat(weights[0, 0].real)
        ahead = row + max(_AHEAD_BYTES, LANES * stride)
        for first in range(1, squared, LANES):
            square = peek_transposed(row + 8 * first, stride)
            for a in range(LANES):
                v = first + a
                prefetch(ahead + 8 * LANES * v)
                total = fma(fma(square[a], units[0, v], -units[1, v]), weights[0, v].real, total)
        for v in range(squared, width):
            prefetch(ahead + 8 * LANES * v)
            x = peek_lanes(row + 8 * v, stride, np.float64)
            total = fma(fma(x, units[0, v], -units[1, v]), weights[0, v].real, total)
        if not abs(lane_sum(total)) < np.inf:
            return i
        store(out, 0, i - offset, total)
    return end


@kernel
def combine(
    reader: Reader,
    sparse: Sparse,
    start: int,
    stop: int,
    exact: bool,
    weights: np.ndarray,
    hi: np.ndarray,
    lo: np.ndarray,
    ranges: np.ndarray,
    tally: np.ndarray,
    out: np.ndarray,
    offset: int,
) -> None:
    """out[r, i - offset] = Σₖ weights[r, k] zₖ(i) for rows i in start..stop; NaN where left out."""
    width, step = len(reader.table) + len(reader.products), hi.shape[1] - LANES
    columns, values = np.empty(weights.shape[1], np.int64), np.empty(weights.shape[1], np.complex128)
    sums = len(hi) - 1
    for at in range(start, stop, step):
        count = min(step, stop - at)
        used = pack(reader, at, count, exact, hi, lo, ranges, tally, 0)
        ahead = reader.table[1, 0] + (at + 2 * step) * reader.table[1, 1]  # past what pack prefetches
        for r in range(len(weights)):
            _combine_tile(weights, r, width if used else 0, count, exact, hi, lo, ahead)
            for i in range(count if weights.shape[1] > width else 0):
                if hi[0, i] != 0:
                    row = reader.rows[at + i] if len(reader.rows) else at + i
                    value = complex(hi[sums, i], lo[sums, i] if exact else 0.0)
                    for e in range(row_entries(reader.cells, sparse, row, hi, lo, i, columns, values)):
                        value = dd.add_product(value, weights[r, columns[e]], values[e])
                    hi[sums, i] = value.real
            target = out[r, at - offset : at - offset + count]
            for i in range(count):
                target[i] = hi[sums, i] if hi[0, i] != 0 else np.nan
