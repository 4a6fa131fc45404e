"""The moments of moving windows, by additions alone, so that a row that has left leaves no trace.

A segment is a run of windows that all contain some rows, its core. The core chooses the units. Each
window is then the sum of a sweep backwards from the core's first row and a sweep forwards from it.

A packed matrix holds the rows of G's lower triangle, each padded to whole vectors: all the high parts,
then all the low parts. Row j starts at `starts[j]`.
"""

import numpy as np

from truefit.core.block import Scratch
from truefit.core.kernels import dd
from truefit.core.kernels.compiled import kernel, leaf, routine
from truefit.core.kernels.gathering import Reader
from truefit.core.kernels.gram import Sparse, row_entries
from truefit.core.kernels.simd import LANES, load, store
from truefit.core.kernels.tiles import choose_units, pack
from truefit.solvers.many.lanes import PIECE, solve_piece, workspace
from truefit.solvers.many.solving import Answers, Model, raw_columns, working_columns
from truefit.solvers.many.stack import Stack, reading


@routine
def _basis_rows(
    reader: Reader, sparse: Sparse, first: int, count: int, scratch: Scratch, rows: np.ndarray
) -> None:
    """rows[i] = √w z of row first + i: the high parts, then the low parts."""
    hi, lo, half = scratch.hi, scratch.lo, rows.shape[1] // 2
    width = len(reader.table) + len(reader.products)
    pack(reader, first, count, True, hi, lo, scratch.ranges, scratch.counts, 0)
    for k in range(width):
        for i in range(count):
            rows[i, k], rows[i, half + k] = hi[k, i], lo[k, i]
    if len(sparse.slots):
        columns, values = np.empty(half, np.int64), np.empty(half, np.complex128)
        for i in range(count):
            for k in range(width, half):
                rows[i, k] = rows[i, half + k] = 0.0
            row = reader.rows[first + i]
            for e in range(row_entries(reader.cells, sparse, row, hi, lo, i, columns, values)):
                rows[i, columns[e]], rows[i, half + columns[e]] = values[e].real, values[e].imag


@routine
def _sweep(
    reader: Reader,
    sparse: Sparse,
    scratch: Scratch,
    rows: np.ndarray,
    starts: np.ndarray,
    position: int,
    stops: np.ndarray,
    backwards: bool,
    total: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add z zᵀ to total[0] for each row passed on the way from `position`. At stops[t], add that to out[t].

    Backwards, the stops are met from the last to the first.
    """
    size, half, low = len(starts) - 1, rows.shape[1] // 2, starts[-1]
    end, first, left = stops[0] if backwards else stops[-1], position, 0
    for met in range(len(stops)):
        t = len(stops) - 1 - met if backwards else met
        while position != stops[t]:
            if left == 0:
                left = min(len(rows), abs(end - position))
                first = position - left * backwards
                _basis_rows(reader, sparse, first, left, scratch, rows)
            i = position - first - backwards
            for j in range(size):
                z = complex(rows[i, j], rows[i, half + j])
                for k in range(0, j + 1 if z.real != 0 else 0, LANES):
                    e = starts[j] + k
                    entry = (load(total, 0, e), load(total, 0, low + e))
                    entry = dd.add_product(entry, z, (load(rows, i, k), load(rows, i, half + k)))
                    store(total, 0, e, entry[0])
                    store(total, 0, low + e, entry[1])
            position, left = position + 1 - 2 * backwards, left - 1
        for e in range(0, low, LANES):
            entry = (load(out, t, e), load(out, t, low + e))
            entry = dd.add(entry, (load(total, 0, e), load(total, 0, low + e)))
            store(out, t, e, entry[0])
            store(out, t, low + e, entry[1])


@leaf
def _segment_end(firsts: np.ndarray, ends: np.ndarray, start: int) -> int:
    """The core is large enough to outvote a spike, and a window that keeps growing gets fresh units."""
    length, stop = ends[start] - firsts[start], start + 1
    latest, farthest = ends[start] - min(16, (length + 2) // 3), ends[start] + 16 * length
    while stop < len(firsts) and firsts[stop] <= latest and ends[stop] <= farthest:
        stop += 1
    return stop


@leaf
def _unpack(packed: np.ndarray, starts: np.ndarray, units: np.ndarray, stack: Stack, at: int) -> None:
    for w in range(len(packed)):
        for v in range(units.shape[1]):
            stack.units[at + w, 0, v], stack.units[at + w, 1, v] = units[0, v], units[1, v]
        for j in range(len(starts) - 1):
            for k in range(j + 1):
                entry = complex(packed[w, starts[j] + k], packed[w, starts[-1] + starts[j] + k])
                stack.grams[at + w, j, k] = stack.grams[at + w, k, j] = entry


@kernel
def roll(
    reader: Reader,
    sparse: Sparse,
    scratch: Scratch,
    starts: np.ndarray,
    firsts: np.ndarray,
    ends: np.ndarray,
    model: Model,
    answers: Answers,
    targets: np.ndarray,
    solved: np.ndarray,
    stack: Stack,
) -> None:
    """Window w has the reader's rows firsts[w]..ends[w], and neither bound ever falls.

    Its moments go to `stack` if that has room. Otherwise it is solved here if `solve_piece` can.
    """
    back, forth, width = True, False, 2 * starts[-1]
    rows = np.zeros((scratch.hi.shape[1] - LANES, 2 * (starts[-1] - starts[-2])), np.float64)
    packed, work = np.zeros((PIECE, width), np.float64), workspace(model.predictors)
    start, units = 0, reader.units
    while start < len(firsts):
        stop = _segment_end(firsts, ends, start)
        core = position = firsts[stop - 1]
        choose_units(reading(reader, reader.rows[core : ends[start]], units), ends[start] - core)
        entries, exponents = raw_columns(model, units)
        working, mixing = working_columns(model, entries)

        # The backward sweep is kept only where each piece ends, and redone within the piece.
        marks = np.empty(-((start - stop) // PIECE), np.int64)
        for p in range(len(marks)):
            marks[p] = firsts[min(start + (p + 1) * PIECE, stop) - 1]
        totals = np.zeros((len(marks) + 2, width), np.float64)
        _sweep(reader, sparse, scratch, rows, starts, core, marks, back, totals[-2:], totals)
        for p in range(len(marks)):
            a, b = start + p * PIECE, min(start + (p + 1) * PIECE, stop)
            for w in range(b - a):
                for e in range(width):
                    packed[w, e] = 0.0
            _sweep(reader, sparse, scratch, rows, starts, marks[p], firsts[a:b], back, totals[p:], packed)
            _sweep(reader, sparse, scratch, rows, starts, position, ends[a:b], forth, totals[-1:], packed)
            position = ends[b - 1]
            if len(stack.grams):
                _unpack(packed[: b - a], starts, units, stack, a)
            else:
                columns, windows = (working, mixing, exponents), (firsts[a:b], ends[a:b], targets[a:b])
                solve_piece(model, units, columns, packed, starts, work, windows, answers, solved[a:b])
        start = stop
