"""Shuffled rows for the stochastic rules, a window at a time, so that memory stays bounded.

Single rows in random order would each miss the cache. So a window takes short runs of rows from random
places in a batch, and is then visited in random order. Data that fit in one window are shuffled fully.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from truefit.core.block import Block
from truefit.core.kernels.compiled import kernel
from truefit.core.kernels.gram import Sparse, row_entries
from truefit.core.kernels.simd import LANES, fma, load, splat, store
from truefit.core.kernels.tiles import Reader, pack
from truefit.core.threads import parallel_map
from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement
from truefit.formula.encoding import encode

_WINDOW_CELLS = 1 << 19
_WINDOW_RUNS = 64  # at least this many places in a window, in case the data are sorted
_LONGEST_RUN = 128

# (rows, the order to visit them in). A row is its columns, zeros up to a whole vector, and last its residual.
Visitor = Callable[[np.ndarray, np.ndarray], None]


def padded(size: int) -> int:
    """The width of a row with `size` columns."""
    return (size // LANES + 1) * LANES


@kernel
def _fill(
    reader: Reader,
    sparse: Sparse,
    runs: np.ndarray,
    weights: np.ndarray,
    hi: np.ndarray,
    lo: np.ndarray,
    ranges: np.ndarray,
    tally: np.ndarray,
    out: np.ndarray,
) -> int:
    """out[i, j] = √wᵢ Σₖ zₖ(i) weights[k, j] for the usable rows of the (start, count) `runs`. Counts them."""
    width, sums, filled = len(reader.table) + len(reader.products), len(hi) - 1, 0
    columns, values = np.empty(len(weights), np.int64), np.empty(len(weights), np.complex128)
    sources, counts = np.empty((out.shape[1], width), np.int64), np.zeros(out.shape[1], np.int64)
    for k in range(width):
        for j in range(out.shape[1]):
            sources[j, counts[j]] = k
            counts[j] += weights[k, j] != 0
    for run in range(len(runs)):
        start, count = runs[run, 0], runs[run, 1]
        used = pack(reader, start, count, False, hi, lo, ranges, tally)
        for first in range(0, count if used else 0, 4 * LANES):
            for j in range(out.shape[1]):
                a = b = c = d = splat(0.0)
                for entry in range(counts[j]):
                    k = sources[j, entry]
                    weight = weights[k, j]
                    a, b = fma(load(hi, k, first), weight, a), fma(load(hi, k, first + LANES), weight, b)
                    c = fma(load(hi, k, first + 2 * LANES), weight, c)
                    d = fma(load(hi, k, first + 3 * LANES), weight, d)
                for part, total in enumerate((a, b, c, d)):
                    store(hi, sums, part * LANES, total)
                for i in range(4 * LANES):
                    out[np.uint64(filled + first + i), np.uint64(j)] = hi[sums, i]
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
        self.run = _LONGEST_RUN if rows <= capacity else min(capacity // _WINDOW_RUNS // 8 * 8, _LONGEST_RUN)
        self.runs = -(-min(rows, capacity) // self.run)
        # While one window is visited, another thread fills the other. The kernel writes whole vectors.
        self.windows = np.empty((2, self.runs * self.run + 4 * LANES, width))
        self.held = list(self._blocks()) if data.source.in_memory else None

    def _blocks(self) -> Iterator[Block]:
        return (encode(batch, self.design) for batch in self.data.batches())

    def _order(self, size: int) -> np.ndarray:
        return np.arange(size) if self.generator is None else self.generator.permutation(size)

    def visit(self, weights: np.ndarray, visitor: Visitor) -> None:
        """One pass. `weights` is [basis column, width]: what each place in a row is made of."""
        order, waiting = self._order(self.runs * self.run), list[Callable[[], None]]()
        side = 0
        for block in self.held or self._blocks():
            starts = self._order(-(-block.size // self.run)) * self.run
            runs = np.column_stack([starts, np.minimum(self.run, block.size - starts)])
            source = (block.reader(self.units), block.sparse())
            # The kernel reads a few vectors past the end of a short run.
            scratch = block.scratch(False, self.run)._replace(
                hi=np.zeros((block.width + 3, self.run + 5 * LANES)),
                lo=np.zeros((block.width + 3, self.run + 5 * LANES)),
            )
            for first in range(0, len(runs), self.runs):
                window, side = self.windows[side], 1 - side
                fill = partial(_fill, *source, runs[first : first + self.runs], weights, *scratch, window)
                count = parallel_map(lambda job: job(), [fill, *waiting])[0]
                waiting = [partial(visitor, window, order if count == len(order) else order[order < count])]
        for job in waiting:
            job()
