"""Turning a run of raw rows into a cache-sized tile of shifted, scaled, weighted columns.

A tile is indexed [column, row]. Column 0 is the constant, columns 1..V are the variables
z = x 2⁻ᵉ - centre, and the rest are products of those. Every column is multiplied by √w, which is 0
for a row that is left out.
"""

import math

import numpy as np

from truefit.core.kernels import dd
from truefit.core.kernels.compiled import kernel, leaf
from truefit.core.kernels.gathering import FLOAT64, Reader, gather, gather_adjacent, next_tile
from truefit.core.kernels.simd import (
    LANES,
    address_of,
    fma,
    greatest,
    lane_max,
    lane_min,
    lane_sum,
    least,
    load,
    peek_lanes,
    peek_vector,
    plus,
    prefetch,
    splat,
    store,
    times,
)

_SAMPLE = 24
GOLDEN = 0.6180339887498949  # its multiples spread evenly, yet never fall in step with periodic rows
# Entries of a tally.
USED, MISSING, ZERO_WEIGHT, CHECKSUM, LOG_WEIGHT, FIRST_INVALID = range(6)


@leaf
def read(reader: Reader, start: int, count: int, tile: np.ndarray, tally: np.ndarray) -> int:
    """Fill a tile with raw values and, in column 0, the weights. Returns the number of rows used.

    A row that is left out, like the padding up to a whole vector, gets weight 0 and the values of a
    row that is used, so the later passes need no branches.
    """
    table, rows, cells = reader.table, reader.rows, reader.cells
    width, padded = len(table), -(-count // LANES) * LANES
    probes = len(tile) - 1
    for i in range(0, padded, LANES):
        store(tile, probes, i, splat(0.0))
    ready = 0  # the variables before this are in the tile
    for v in range(width):
        if v >= ready:
            ready = v + gather_adjacent(reader, v, start, count, tile)
        if v >= ready:
            gather(table, rows, v, start, count, tile)
        ahead = next_tile(table, v, start, count) if v < ready else address_of(tile, v, 0)
        for i in range(0, padded, LANES):  # x * 0 is NaN just where x is NaN or infinite
            prefetch(ahead + 8 * i)
            store(tile, probes, i, fma(load(tile, v, i), 0.0, load(tile, probes, i)))

    used, model = 0, 0
    for i in range(count):
        row = rows[start + i] if len(rows) else start + i
        weight, complete = tile[0, i], tile[probes, i] == 0
        for s in range(len(cells)):
            complete &= cells[s, row] >= 0
        if complete and weight > 0:
            used, model = used + 1, i
            continue
        invalid = weight < 0
        for v in range(width if weight > 0 else 0):
            invalid |= abs(tile[v, i]) == np.inf
        if invalid:
            tally[FIRST_INVALID] = min(tally[FIRST_INVALID], row)
        tally[ZERO_WEIGHT if weight == 0 else MISSING] += 1
        tally[CHECKSUM] += row
        tile[0, i] = 0.0
    for i in range(padded):
        if i >= count or tile[0, i] == 0:
            tile[0, i] = 0.0
            for v in range(1, width):
                tile[v, i] = tile[v, model]
    tally[USED] += used
    return used


@leaf
def _units_from_tile(reader: Reader, size: int, tile: np.ndarray, tally: np.ndarray) -> bool:
    """Fill `reader.units` from the first tile that has a usable row. False if there is none.

    A centre is the value nearest the mean. Being one of the data, it turns a constant column into
    exact zeros, keeps whole numbers whole, and is not dragged away by an outlier.
    """
    units, step = reader.units, tile.shape[1] - LANES
    for start in range(0, size, step):
        count = min(step, size - start)
        if read(reader, start, count, tile, tally) == 0:
            continue
        for v in range(units.shape[1]):
            mean, centre, spread = 0.0, tile[v, 0], 0.0
            for i in range(count):
                mean += tile[v, i] * (1 / count)
            for i in range(count):
                centre = tile[v, i] if abs(tile[v, i] - mean) < abs(centre - mean) else centre
            centre = centre if v else 0.0
            for i in range(count):
                spread = max(spread, abs(tile[v, i] / 2 - centre / 2))
            exponent = min(max(math.frexp(spread if spread > 0 else centre)[1], -1000), 1000)
            # Weights take an even exponent, so that their roots scale exactly too.
            units[0, v] = math.ldexp(1.0, -exponent if v else -(exponent // 2 * 2))
            units[1, v] = centre * units[0, v]
        return True
    return False


@kernel
def choose_units(reader: Reader, size: int) -> bool:
    """Fill `reader.units` from a few of its `size` rows, or from the first usable ones. False if none is."""
    tile, tally = np.zeros((len(reader.table) + 1, _SAMPLE + LANES)), np.zeros(FIRST_INVALID + 1)
    sample = np.empty(min(size, _SAMPLE), np.int64)
    for i in range(len(sample)):
        at = i if size <= _SAMPLE else int((i + 1) * GOLDEN % 1 * size)
        sample[i] = reader.rows[at] if len(reader.rows) else at
    sampled = Reader(reader.table, sample, reader.cells, reader.units, reader.products)
    return _units_from_tile(sampled, len(sample), tile, tally) or _units_from_tile(reader, size, tile, tally)


@kernel
def start_tally(ranges: np.ndarray, tally: np.ndarray) -> None:
    """Make these the ranges and the tally of no rows."""
    for v in range(ranges.shape[1]):
        ranges[0, v], ranges[1, v] = np.inf, -np.inf
    for entry in range(len(tally)):
        tally[entry] = np.inf if entry == FIRST_INVALID else 0.0


@leaf
def _shift(
    reader: Reader,
    start: int,
    count: int,
    exact: bool,
    gathered: bool,
    hi: np.ndarray,
    lo: np.ndarray,
    fetched: int,
) -> bool:
    """z = x 2⁻ᵉ - centre for each variable, whose range goes in its last two places. False if a value
    was not finite. Unless already `gathered` in the tile, float64 is read straight from the input."""
    table, units, rows = reader.table, reader.units, reader.rows
    probe, last = splat(0.0), hi.shape[1] - 1
    ready = len(table) if gathered else 0  # the variables before this are in the tile
    for v in range(1, len(table)):
        address, stride = address_of(hi, v, 0), 8
        direct = not gathered and table[v, 2] == FLOAT64 and len(rows) == 0
        # A contiguous column gains from being asked for twice.
        ahead = next_tile(table, v, start, count) if direct and (v > fetched or table[v, 1] == 8) else address
        if direct and v >= ready:
            ready = v + gather_adjacent(reader, v, start, count, hi)
        if direct and v >= ready and count % LANES == 0:
            address, stride = table[v, 0] + start * table[v, 1], table[v, 1]
        elif v >= ready:
            gather(table, rows, v, start, count, hi)
        for i in range(count, -(-count // LANES) * LANES):
            hi[v, i] = hi[v, 0]
        scale, centre = units[0, v], units[1, v]
        low, high, total = splat(np.inf), splat(-np.inf), splat(0.0)
        for i in range(0, count, LANES):
            prefetch(ahead + 8 * i)
            x = (
                peek_vector(address + 8 * i)
                if stride == 8
                else peek_lanes(address + i * stride, stride, np.float64)
            )
            low, high, total = least(low, x), greatest(high, x), plus(total, x)
            if exact:
                z = dd.two_sum(times(x, scale), -centre)
                store(hi, v, i, z[0])
                store(lo, v, i, z[1])
            else:
                store(hi, v, i, fma(x, scale, -centre))
        hi[v, last - 1], hi[v, last] = lane_min(low), lane_max(high)
        probe = fma(total, 0.0, probe)
    return lane_sum(probe) == 0


@leaf
def pack(
    reader: Reader,
    start: int,
    count: int,
    exact: bool,
    hi: np.ndarray,
    lo: np.ndarray,
    ranges: np.ndarray,
    tally: np.ndarray,
    fetched: int,
) -> int:
    """Fill a tile: `hi`, and `lo` too if `exact`. Returns the number of rows used.

    Widens `ranges`, the least and greatest value of each variable, and adds to `tally`. Prefetches the next
    tile, but for the first `fetched` variables, which the caller does while it computes.
    """
    table, units, products, cells = reader.table, reader.units, reader.products, reader.cells
    variables, padded = len(table), -(-count // LANES) * LANES
    # Until a row has been left out, expect that none will be, and read in one sweep.
    clean = tally[MISSING] + tally[ZERO_WEIGHT] == 0
    if clean:
        gather(table, reader.rows, 0, start, count, hi)
        for i in range(count, padded):
            hi[0, i] = 0.0
        for i in range(count if table[0, 0] else 0):
            clean &= (hi[0, i] > 0) & (hi[0, i] < np.inf)
        for s in range(len(cells)):
            for i in range(start, start + count):
                clean &= cells[s, reader.rows[i] if len(reader.rows) else i] >= 0
    used = count
    if clean and _shift(reader, start, count, exact, False, hi, lo, fetched):
        tally[USED] += count
    else:
        used = read(reader, start, count, hi, tally)
        if used == 0:
            return 0
        _shift(reader, start, padded, exact, True, hi, lo, fetched)
    for v in range(1, variables):
        ranges[0, v], ranges[1, v] = min(ranges[0, v], hi[v, -2]), max(ranges[1, v], hi[v, -1])

    weighted = reader.table[0, 0] != 0
    if weighted:
        running = 1.0  # Σ log w, with one logarithm for many rows
        for i in range(count):
            hi[0, i] *= units[0, 0]
            running *= hi[0, i] if hi[0, i] > 0 else 1.0
            if not 1e-100 < running < 1e100 or i == count - 1:
                tally[LOG_WEIGHT] += math.log(running)
                running = 1.0
        for i in range(0, padded, LANES):
            root = dd.sqrt(load(hi, 0, i))
            store(hi, 0, i, root[0])
            store(lo, 0, i, times(root[1], 1.0 if exact else 0.0))

    # First the products, then the weights: both multiply one column by another.
    width = variables + len(products)
    for step in range(len(products) + (width - 1 if weighted or used < padded else 0)):
        if step < len(products):
            target, a, b = variables + step, products[step, 0], products[step, 1]
        else:
            target, a, b = step - len(products) + 1, step - len(products) + 1, 0
        only_padding = step >= len(products) and not weighted and used == count
        for i in range(padded - LANES if only_padding else 0, padded, LANES):
            if exact:
                z = dd.mul((load(hi, a, i), load(lo, a, i)), (load(hi, b, i), load(lo, b, i)))
                store(hi, target, i, z[0])
                store(lo, target, i, z[1])
            else:
                store(hi, target, i, times(load(hi, a, i), load(hi, b, i)))
    return used
