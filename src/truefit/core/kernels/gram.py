"""Cross-products G = Σ w z zᵀ of tiles, in float64 or double-double. Only the lower triangle is filled."""

import math
from typing import NamedTuple

import numpy as np

from truefit.core.kernels import dd
from truefit.core.kernels.compiled import kernel, leaf, routine
from truefit.core.kernels.gathering import Reader, next_tile
from truefit.core.kernels.registers import ROWS, dot_products, load_pairs, store_pairs
from truefit.core.kernels.simd import LANES, address_of, fma, lane_sum, load, plus, prefetch, splat, store
from truefit.core.kernels.tiles import pack

_BAND = 40 * ROWS  # tile columns that stay in the second-level cache together


class Sparse(NamedTuple):
    """Basis columns that are zero in most rows, and so stay out of the tile."""

    # [slot, (first basis column, factor set, tile column)]: a tile column, split over the cells of a set.
    slots: np.ndarray
    # A CSR matrix, whose columns are the last of the basis; `indptr` is empty if there is none.
    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    first_column: int


@leaf
def _ahead(reader: Reader, v: int, start: int, count: int, tile: np.ndarray) -> int:
    """Where to prefetch variable v; in the tile, which costs nothing, if its next rows are not known."""
    known = v < len(reader.table) and len(reader.rows) == 0
    return next_tile(reader.table, v, start, count) if known else address_of(tile, 0, 0)


@leaf
def _add_float64(
    reader: Reader, start: int, tile: np.ndarray, first: int, width: int, padded: int, gram: np.ndarray
) -> int:
    """G[j, k] += Σᵢ z[j, i] z[k, i] for j ≥ first, in blocks that stay in registers.

    Memory would be idle meanwhile, so each block prefetches a variable of the tile after the one at row
    `start`. Returns how many variables that covered.
    """
    blocks, pace = 0, max(1, width // (2 * ROWS * LANES))
    # Blocks of ROWS x LANES, as far as they lie within the lower triangle.
    for band in range(first, width, _BAND):
        end = min(band + _BAND, width)
        for k in range(0, end, LANES):
            for j in range(band + max(0, k + LANES - band + ROWS - 2) // ROWS * ROWS, end, ROWS):
                for a in range(ROWS):
                    for b in range(0, LANES + 1, 4):
                        prefetch(address_of(gram, j + a, k + b))
                ahead = _ahead(reader, 1 + blocks // pace, start, padded, tile)
                totals = dot_products(tile, j, k, padded, ahead)
                for a in range(min(ROWS, width - j)):
                    store_pairs(gram, j + a, k, dd.add(load_pairs(gram, j + a, k), totals[a]))
                blocks += 1
    # Blocks of 3 x 3 along the diagonal, which is all that a narrow tile has.
    for j in range(first, width, ROWS):
        for k in range((j + 1) // LANES * LANES, min(j + 3, width), 3):
            ahead = _ahead(reader, 1 + blocks // pace, start, padded, tile)
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = splat(0.0)
            for i in range(0, padded, LANES):
                prefetch(ahead + 8 * i)
                a0, a1, a2 = load(tile, j, i), load(tile, j + 1, i), load(tile, j + 2, i)
                b0, b1, b2 = load(tile, k, i), load(tile, k + 1, i), load(tile, k + 2, i)
                s00, s01, s02 = fma(a0, b0, s00), fma(a0, b1, s01), fma(a0, b2, s02)
                s10, s11, s12 = fma(a1, b0, s10), fma(a1, b1, s11), fma(a1, b2, s12)
                s20, s21, s22 = fma(a2, b0, s20), fma(a2, b1, s21), fma(a2, b2, s22)
            sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
            for a in range(min(3, width - j)):
                for b in range(min(3, j + a + 1 - k)):
                    gram[j + a, k + b] = dd.add(gram[j + a, k + b], lane_sum(sums[3 * a + b]))
            blocks += 1
    return blocks // pace


@leaf
def _add_exact(hi: np.ndarray, lo: np.ndarray, first: int, width: int, padded: int, gram: np.ndarray) -> None:
    """The same in double-double. The bias of a sum comes from Σ|a b| ≤ ‖a‖ ‖b‖."""
    norms = hi.shape[1] - 1  # each column keeps its norm in its last place
    for j in range(width):
        squares = splat(0.0)
        for i in range(0, padded, LANES):
            squares = fma(load(hi, j, i), load(hi, j, i), squares)
        hi[j, norms] = math.sqrt(lane_sum(squares))
    for j in range(first, width):
        for k in range(0, j + 1, 3):
            reach = 3 * hi[j, norms]
            bias = (reach * hi[k, norms], reach * hi[k + 1, norms], reach * hi[k + 2, norms])
            zero = splat(0.0)
            s0, s1, s2 = (splat(bias[0]), zero), (splat(bias[1]), zero), (splat(bias[2]), zero)
            for i in range(0, padded, LANES):
                a = (load(hi, j, i), load(lo, j, i))
                s0 = dd.add_to_biased(s0, a, (load(hi, k, i), load(lo, k, i)))
                s1 = dd.add_to_biased(s1, a, (load(hi, k + 1, i), load(lo, k + 1, i)))
                s2 = dd.add_to_biased(s2, a, (load(hi, k + 2, i), load(lo, k + 2, i)))
            sums = (s0, s1, s2)
            for b in range(min(3, j + 1 - k)):
                total = dd.two_sum(lane_sum(plus(sums[b][0], -bias[b])), lane_sum(sums[b][1]))
                gram[j, k + b] = dd.add(gram[j, k + b], total)


@leaf
def row_entries(
    cells: np.ndarray,
    sparse: Sparse,
    row: int,
    hi: np.ndarray,
    lo: np.ndarray,
    i: int,
    columns: np.ndarray,
    values: np.ndarray,
) -> int:
    """List the sparse columns that are not zero in `row`, which is row i of the tile. Returns how many."""
    slots = sparse.slots
    count = len(slots)
    for s in range(count):
        columns[s] = slots[s, 0] + cells[slots[s, 1], row]
        values[s] = complex(hi[slots[s, 2], i], lo[slots[s, 2], i])
    if len(sparse.indptr):
        for entry in range(sparse.indptr[row], sparse.indptr[row + 1]):
            columns[count] = sparse.first_column + sparse.indices[entry]
            values[count] = dd.mul(complex(hi[0, i], lo[0, i]), sparse.values[entry])
            count += 1
    return count


@routine
def _add_sparse(
    reader: Reader, sparse: Sparse, start: int, count: int, hi: np.ndarray, lo: np.ndarray, gram: np.ndarray
) -> None:
    """Add the cross-products that involve a sparse column, always in double-double."""
    width = len(reader.table) + len(reader.products)
    columns, values = np.empty(len(gram), np.int64), np.empty(len(gram), np.complex128)
    for i in range(count):
        if hi[0, i] == 0:
            continue
        row = reader.rows[start + i] if len(reader.rows) else start + i
        for a in range(row_entries(reader.cells, sparse, row, hi, lo, i, columns, values)):
            j, value = columns[a], values[a]
            for k in range(width):
                gram[j, k] = dd.add_product(gram[j, k], value, complex(hi[k, i], lo[k, i]))
            for b in range(a + 1):
                gram[j, columns[b]] = dd.add_product(gram[j, columns[b]], value, values[b])


@leaf
def _subtract_guess(hi: np.ndarray, lo: np.ndarray, guess: np.ndarray, count: int, exact: bool) -> None:
    """Replace each response by its residual y - Σₖ guess[k] zₖ. The responses follow those columns."""
    predictors = guess.shape[1]
    for r in range(len(guess)):
        y = predictors + r
        for k in range(predictors if exact else 0):
            minus = -guess[r, k]
            for i in range(0, count, LANES):
                rest = dd.add_product(
                    (load(hi, y, i), load(lo, y, i)), (load(hi, k, i), load(lo, k, i)), minus
                )
                store(hi, y, i, rest[0])
                store(lo, y, i, rest[1])
        for k in range(0, 0 if exact else predictors, 2):
            a, b = -guess[r, k], -guess[r, k + 1] if k + 1 < predictors else 0.0
            for i in range(0, count, LANES):
                store(hi, y, i, fma(load(hi, k + 1, i), b, fma(load(hi, k, i), a, load(hi, y, i))))


@kernel
def accumulate(
    reader: Reader,
    sparse: Sparse,
    start: int,
    stop: int,
    exact: bool,
    guess: np.ndarray,
    first: int,
    hi: np.ndarray,
    lo: np.ndarray,
    ranges: np.ndarray,
    tally: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Add rows start..stop to G, a tile at a time.

    If `exact`, the rows of G past the columns of `guess` are summed in double-double. The other dense rows
    are summed in float64, or skipped if before `first`.
    """
    width, step = len(reader.table) + len(reader.products), hi.shape[1] - LANES
    fetched = 0
    for at in range(start, stop, step):
        count = min(step, stop - at)
        if pack(reader, at, count, exact, hi, lo, ranges, tally, fetched) == 0:
            continue
        padded = -(-count // LANES) * LANES
        _subtract_guess(hi, lo, guess, count, exact)
        fetched = _add_float64(reader, at, hi, first, guess.shape[1] if exact else width, padded, gram)
        if exact:
            _add_exact(hi, lo, guess.shape[1], width, padded, gram)
        if len(gram) > width:
            _add_sparse(reader, sparse, at, count, hi, lo, gram)
