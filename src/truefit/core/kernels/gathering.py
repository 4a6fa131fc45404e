"""Reading input through raw addresses, so that one compiled kernel serves every memory order and dtype."""

from typing import NamedTuple

import numpy as np

from truefit.core.kernels.compiled import kernel, leaf
from truefit.core.kernels.registers import peek_transposed
from truefit.core.kernels.simd import LANES, peek, peek_lanes, prefetch, splat, store

FLOAT64, FLOAT32, INT64, INT32, INT16, INT8, UINT64, UINT32, UINT16, UINT8 = range(10)
DTYPE_CODES = {np.dtype(name): code for code, name in enumerate("dfqihbQIHB")} | {np.dtype(bool): UINT8}


class Reader(NamedTuple):
    """Where the rows are, and how they become tile columns."""

    # [1 + V, (address, stride, dtype code)]: the weights (address 0 if none), then the variables.
    table: np.ndarray
    rows: np.ndarray  # the rows to read; empty for all
    cells: np.ndarray  # [factor set, row]: the cell that a row is in; negative if missing
    units: np.ndarray  # [(2⁻ᵉ, centre), 1 + V]
    products: np.ndarray  # [product, (column, column)]


@leaf
def _value_at(address: int, code: int) -> float:
    if code < INT64:
        return peek(address, np.float64) if code == FLOAT64 else peek(address, np.float32)
    if code < INT16:
        return peek(address, np.int64) if code == INT64 else peek(address, np.int32)
    if code < UINT64:
        return peek(address, np.int16) if code == INT16 else peek(address, np.int8)
    if code < UINT16:
        return peek(address, np.uint64) if code == UINT64 else peek(address, np.uint32)
    return peek(address, np.uint16) if code == UINT16 else peek(address, np.uint8)


@leaf
def next_tile(table: np.ndarray, v: int, start: int, count: int) -> int:
    """Where column v should prefetch. The columns of a row-major matrix share out its next rows."""
    offset, stride = table[v, 0] - table[min(1, v), 0], table[v, 1]
    return table[v, 0] + (start + count) * stride + (offset * (count - 1) if 0 < offset < stride else 0)


@leaf
def gather(table: np.ndarray, rows: np.ndarray, v: int, start: int, count: int, tile: np.ndarray) -> None:
    """tile[v, i] = variable v of row start + i, as float64. Absent weights are 1."""
    address, stride, code = table[v, 0], table[v, 1], table[v, 2]
    if address == 0:
        for i in range(0, count, LANES):
            store(tile, v, i, splat(1.0))
        return
    if len(rows) and code == FLOAT64:
        chosen, target = rows[start : start + count], tile[v]
        for i in range(count):
            target[i] = peek(address + chosen[i] * stride, np.float64)
        for i in range(start + count + v % 8, min(start + 2 * count, len(rows)), 8):
            prefetch(address + rows[i] * stride)  # eight columns of a row-major matrix share a cache line
        return
    whole = count - count % LANES if len(rows) == 0 and code <= FLOAT32 else 0
    ahead = next_tile(table, v, start, count)
    for i in range(0, whole, LANES):
        at = address + (start + i) * stride
        prefetch(ahead + (8 if code == FLOAT64 else 4) * i)
        if code == FLOAT64:
            store(tile, v, i, peek_lanes(at, stride, np.float64))
        else:
            store(tile, v, i, peek_lanes(at, stride, np.float32))
    for i in range(whole, count):
        tile[v, i] = _value_at(address + (rows[start + i] if len(rows) else start + i) * stride, code)


@leaf
def are_adjacent(reader: Reader, first: int, end: int) -> bool:
    """Whether variables first..end are float64 and lie side by side, in rows that are read in order."""
    table = reader.table
    if len(reader.rows) or not first < end <= len(table):
        return False
    for v in range(first, end):
        if (
            table[v, 0] != table[first, 0] + 8 * (v - first)
            or table[v, 1] != table[first, 1]
            or table[v, 2] != FLOAT64
        ):
            return False
    return True


@leaf
def gather_adjacent(reader: Reader, v: int, start: int, count: int, tile: np.ndarray) -> int:
    """`gather` LANES variables from v on at once, if they lie side by side. Returns how many it did."""
    table = reader.table
    address, stride = table[v, 0] + start * table[v, 1], table[v, 1]
    if not are_adjacent(reader, v, v + LANES):
        return 0
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        square = peek_transposed(address + i * stride, stride)
        for a in range(LANES):
            store(tile, v + a, i, square[a])
    for i in range(whole, count):
        for a in range(LANES):
            tile[v + a, i] = peek(address + i * stride + 8 * a, np.float64)
    return LANES


@kernel
def describe_columns(table: np.ndarray, rounding: np.ndarray, count: int, spacing: int) -> None:
    """Given the first column of a matrix as variable 1, describe the others, `spacing` bytes apart."""
    for v in range(2, count + 1):
        table[v, 0], table[v, 1], table[v, 2] = table[v - 1, 0] + spacing, table[1, 1], table[1, 2]
        rounding[v] = rounding[1]
