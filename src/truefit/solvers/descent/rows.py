"""Shuffled rows for the stochastic rules, a window at a time, so that memory stays bounded.

Single rows in random order would each miss the cache. So a window takes short runs of rows from random
places in a batch, and is then visited in random order. Data that fit in one window are shuffled fully.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from truefit.core.block import Block
from truefit.core.kernels.compiled import kernel, leaf
from truefit.core.kernels.gathering import Reader
from truefit.core.kernels.gram import Sparse, row_entries
from truefit.core.kernels.simd import LANES, fma, load, prefetch, splat, store
from truefit.core.kernels.tiles import pack
from truefit.core.threads import parallel_map
from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.formula.encoding import encode

_WINDOW_CELLS = 1 << 19
_WINDOW_RUNS = 64  # at least this many places in a window, in case the data are sorted
_LONGEST_RUN = 256
_WINDOW_PARTS = 4

# (rows, the order to visit them in). A row is its columns, zeros up to a whole vector, and last its residual.
Visitor = Callable[[np.ndarray, np.ndarray], None]


def padded(size: int) -> int:
    """The width of a row with `size` columns."""
    return (size // LANES + 1) * LANES


@leaf
def _prefetch_rows(table: np.ndarray, start: int) -> None:
    """Ask for 8 rows from `start`: a cache line of each column, or a share of the lines of a C matrix."""
    for v in range(len(table)):
        offset, stride = table[v, 0] - table[min(1, v), 0], table[v, 1]
        prefetch(table[v, 0] + start * stride + (7 * offset if 0 < offset < stride else 0))


@leaf
def _transform(
    tile: np.ndarray, i: int, weights: np.ndarray, sources: np.ndarray, out: np.ndarray, at: int
) -> None:
    """out[at + r] = Σₖ tile[k, i + r] weights[k] for r < 4. `sources` lists each vector's k, then -1s."""
    # Unsigned indices need no test for being negative.
    first, second, third, fourth = np.uint64(i), np.uint64(i + 1), np.uint64(i + 2), np.uint64(i + 3)
    for part in range(len(sources)):
        j = part * LANES
        a = b = c = d = splat(0.0)
        for entry in range(sources.shape[1]):
            k = sources[part, entry]
            if k < 0:
                break
            w = load(weights, k, j)
            a, b = fma(w, tile[k, first], a), fma(w, tile[k, second], b)
            c, d = fma(w, tile[k, third], c), fma(w, tile[k, fourth], d)
        store(out, at, j, a)
        store(out, at + 1, j, b)
        store(out, at + 2, j, c)
        store(out, at + 3, j, d)


def _sources(weights: np.ndarray) -> np.ndarray:
    used = weights.reshape(len(weights), -1, LANES).any(axis=2).T
    return np.ascontiguousarray(np.sort(np.where(used, np.arange(len(weights)), -1), axis=1)[:, ::-1])


@kernel
def _fill(
    reader: Reader,
    sparse: Sparse,
    weights: np.ndarray,
    sources: np.ndarray,
    hi: np.ndarray,
    lo: np.ndarray,
    ranges: np.ndarray,
    tally: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> int:
    """out[i] = √wᵢ Σₖ zₖ(i) weights[k] for the usable rows of the (start, count) `runs`. Counts them."""
    table, filled = reader.table, 0
    width = len(table) + len(reader.products)
    columns, values = np.empty(len(weights), np.int64), np.empty(len(weights), np.complex128)
    for run in range(len(runs)):
        start, count, following = runs[run, 0], runs[run, 1], runs[min(run + 1, len(runs) - 1), 0]
        used = pack(reader, start, count, False, hi, lo, ranges, tally, 0)
        for i in range(0, count if used else 0, 4):
            if i % 8 == 0:
                _prefetch_rows(table, following + i)
            _transform(hi, i, weights, sources, out, filled + i)
        if used < count or len(weights) > width:
            kept = filled
            for i in range(count if used else 0):
                if hi[0, i] == 0:
                    continue
                for j in range(out.shape[1]):
                    out[kept, j] = out[filled + i, j]
                for entry in range(row_entries(reader.cells, sparse, start + i, hi, lo, i, columns, values)):
                    k, value = columns[entry], values[entry].real
                    for j in range(out.shape[1]):
                        out[kept, j] += value * weights[k, j]
                kept += 1
        filled += used
    return filled


class Rows:
    """Passes over the rows of `data`. With no `generator` they come in order."""

    def __init__(
        self, data: Dataset, measurement: Measurement, width: int, generator: np.random.Generator | None
    ) -> None:
        self.data, self.design, self.generator = data, measurement.design, generator
        tally = measurement.moments.tally
        self.units, rows = tally.units, tally.used + tally.missing + tally.zero_weight
        capacity = max(_WINDOW_CELLS // width, 8 * _WINDOW_RUNS)
        self.run = min(capacity // _WINDOW_RUNS // 8 * 8, _LONGEST_RUN)
        # While one thread visits a window, the parts of the other window are filled.
        parts = 1 if rows <= capacity else _WINDOW_PARTS
        self.part_runs = -(-min(rows, capacity) // (parts * self.run))
        self.windows = np.empty((2, parts, self.part_runs * self.run, width))
        self.held = list(self._blocks()) if data.source.in_memory else None

    def _blocks(self) -> Iterator[Block]:
        return (encode(batch, self.design, unseen="missing") for batch in self.data.batches())

    def _order(self, size: int) -> np.ndarray:
        return np.arange(size) if self.generator is None else self.generator.permutation(size)

    def visit(self, weights: np.ndarray, visitor: Visitor) -> None:
        """One pass. `weights` is [basis column, width]: what each place in a row is made of."""
        _, parts, size, width = self.windows.shape
        order, side = self._order(parts * size), 0
        waiting: list[Callable[[], Any]] = []
        for block in self.held or self._blocks():
            starts = self._order(-(-block.size // self.run)) * self.run
            runs = np.column_stack([starts, np.minimum(self.run, block.size - starts)])
            fill = partial(
                _fill, block.reader(self.units), block.sparse(), weights, _sources(weights[: block.width])
            )
            fills = [partial(fill, *block.scratch(False, self.run)) for _ in range(parts)]
            for first in range(0, len(runs), parts * self.part_runs):
                window, side = self.windows[side], 1 - side
                shares = (runs[first + at * self.part_runs :][: self.part_runs] for at in range(parts))
                jobs: list[Callable[[], Any]] = [*waiting, *map(partial, fills, shares, window)]
                counts = np.array(parallel_map(lambda job: job(), jobs)[-parts:])
                filled = order if counts.min() == size else order[order % size < counts[order // size]]
                waiting = [partial(visitor, window.reshape(-1, width), filled)]
        for job in waiting:
            job()
