"""`Block`: rows in memory, ready for the kernels, and the threaded passes over them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from truefit.core.kernels import tiles
from truefit.core.kernels.combine import combine, combine_matrix
from truefit.core.kernels.gathering import Reader
from truefit.core.kernels.gram import Sparse, accumulate
from truefit.core.kernels.linalg import add_into, mirror
from truefit.core.kernels.simd import LANES
from truefit.core.moments import Moments, Tally
from truefit.core.threads import parallel_map, split, thread_count

Result = TypeVar("Result")

NO_ROWS = np.empty(0, np.int64)
NO_CELLS = np.empty((0, 0), np.int32)
NO_GUESS = np.empty((0, 0))
_NO_VALUES = np.empty(0)
_TILE_ROWS = 512
_NEAR_VALUES = 2048  # a tile of this size stays in the first-level cache
_SWEEP_ROWS = 2_000  # fewer do not repay compiling `combine_matrix`
_THREAD_WORK = 4_000_000  # multiply-adds that repay waking a thread


class Layout(NamedTuple):
    """The shape of a basis: the tile columns, then the cells of each slot, then the columns of a CSR."""

    products: np.ndarray  # see `Reader`
    slots: np.ndarray  # see `Sparse`
    tile_columns: np.ndarray  # [basis column]: the tile column that it is made from


class Scratch(NamedTuple):
    """The working memory of one thread, in the order that the kernels take it."""

    hi: np.ndarray
    lo: np.ndarray
    ranges: np.ndarray
    counts: np.ndarray


def _aligned_zeros(rows: int, columns: int) -> np.ndarray:
    if rows * columns < 16_384:
        return np.zeros((rows, columns))
    buffer = np.zeros(rows * columns + 8)
    start = -buffer.ctypes.data // 8 % 8
    return buffer[start : start + rows * columns].reshape(rows, columns)


@dataclass(eq=False)
class Block:
    """Rows of raw variables. It points into its owners' memory and never writes there."""

    size: int
    layout: Layout
    table: np.ndarray  # see `Reader`
    rounding: np.ndarray  # see `Tally`
    owners: Any  # keeps alive the arrays that `table` points into
    explain: Callable[[int], Exception]  # the error for a row with an infinity or a negative weight
    cells: np.ndarray
    csr: tuple[np.ndarray, np.ndarray, np.ndarray, int] = (NO_ROWS, NO_ROWS, _NO_VALUES, 0)
    rows: np.ndarray | None = None
    width: int = field(init=False)  # the number of tile columns

    def __post_init__(self) -> None:
        self.width = len(self.table) + len(self.layout.products)

    def take(self, rows: np.ndarray) -> "Block":
        """A view of some rows, in the given order."""
        chosen = np.ascontiguousarray(rows, np.int64) if self.rows is None else self.rows[rows]
        return replace(self, size=len(rows), rows=chosen)

    def sample(self, count: int) -> "Block":
        """About `count` rows, spread over the block."""
        places = np.sort(np.arange(1, count + 1) * tiles.GOLDEN % 1) * self.size
        return self if self.size <= count else self.take(places.astype(np.int64))

    def reader(self, units: np.ndarray, rows: np.ndarray | None = None) -> Reader:
        chosen = rows if rows is not None else NO_ROWS if self.rows is None else self.rows
        return Reader(self.table, chosen, self.cells, units, self.layout.products)

    def sparse(self) -> Sparse:
        return Sparse(self.layout.slots, *self.csr)

    def scratch(self, exact: bool = True, rows: int = 0) -> Scratch:
        """Tiles of `rows` rows, by default as many as suit the cache."""
        width = self.width
        rows = rows or (_TILE_ROWS // 2 if exact and width > 8 else _TILE_ROWS)
        # Spare columns absorb the overhang of register blocks; spare rows keep columns off one cache set.
        shape = (width + 3, min(rows, -(-max(self.size, 1) // 8) * 8) + LANES)
        ranges, counts = np.empty((2, len(self.table))), np.empty(tiles.FIRST_INVALID + 1)
        tiles.start_tally(ranges, counts)
        return Scratch(_aligned_zeros(*shape), _aligned_zeros(*shape), ranges, counts)

    def tally(self, units: np.ndarray, scratch: Scratch) -> Tally:
        """What a pass saw. Raises if it met an invalid row."""
        if (invalid := scratch.counts[tiles.FIRST_INVALID]) < math.inf:
            raise self.explain(int(invalid))
        return Tally(units, self.rounding, scratch.ranges, scratch.counts[: tiles.FIRST_INVALID])

    def choose_units(self) -> np.ndarray | None:
        """A centre and a power of two for each variable. None if no row is usable."""
        units = np.empty((2, len(self.table)))
        return units if tiles.choose_units(self.reader(units), self.size) else None

    def map_runs(
        self, function: Callable[[int, int], Result], row_work: float, per_thread: int = 4
    ) -> list[Result]:
        """function(start, stop) for runs of rows, on threads if each row's multiply-adds repay it."""
        pieces = int(self.size * (row_work + 16 * self.width) // _THREAD_WORK)
        if pieces < 2:
            return [function(0, self.size)]
        runs = split(self.size, min(pieces, per_thread * thread_count()), _TILE_ROWS)
        return parallel_map(lambda run: function(*run), runs)

    def moments(
        self, units: np.ndarray, exact: bool = True, guess: np.ndarray = NO_GUESS, first: int = 0
    ) -> Moments:
        """One pass, in double-double if `exact`. Runs start at whole tiles, so threads change no tile's sum.

        With a `guess`, the responses are replaced by their residuals from it, and only their products can
        be `exact`. The float64 rows of G before `first` stay zero.
        """
        reader, sparse, size = self.reader(units), self.sparse(), len(self.layout.tile_columns)
        width = self.width
        rounded = guess.shape[1] if exact else width  # the columns whose products are summed in float64

        def measure(start: int, stop: int) -> Moments:
            gram, scratch = np.zeros((size, size), np.complex128), self.scratch(rounded == 0)
            accumulate(reader, sparse, start, stop, exact, guess, first, *scratch, gram)
            return Moments(gram, self.tally(units, scratch))

        work = ((rounded - first) / 2 + 2 * (width - rounded)) * width + (400 if size > width else 0)
        return _total(self.map_runs(measure, work, 4 if size < 400 else 1))

    def combine(
        self, units: np.ndarray, weights: np.ndarray, exact: bool, run: tuple[int, int] | None = None
    ) -> np.ndarray:
        """out[r, i] = √wᵢ Σₖ weights[r, k] zₖ(i), NaN for rows left out. `weights` is double-double.

        With `run`, only those rows, on the calling thread. w is in the tally's weight unit.
        """
        reader, sparse = self.reader(units), self.sparse()
        offset, end = run or (0, self.size)
        out = np.empty((len(weights), end - offset))
        tile_rows = 32 * min(16, max(2, _NEAR_VALUES // (32 * self.width)))

        def fill(start: int, stop: int) -> None:
            if not exact and stop - start >= _SWEEP_ROWS:
                start = combine_matrix(reader, weights, start, stop, out, offset)
            scratch = self.scratch(exact, tile_rows)
            combine(reader, sparse, start, stop, exact, weights, *scratch, out, offset)
            self.tally(units, scratch)

        if run:
            fill(*run)
        else:
            self.map_runs(fill, len(weights) * self.width * (16 if exact else 2))
        return out

    def columns(self, units: np.ndarray, run: tuple[int, int] | None = None) -> tuple[np.ndarray, Tally]:
        """The tile columns of all rows, or of a run of them, at once: [column, row], in float64."""
        start, stop = run or (0, self.size)
        scratch, unused = self.scratch(False, (stop - start) // 8 * 8 + 8), np.empty((0, 0), np.complex128)
        reader, width = self.reader(units), self.width
        accumulate(reader, self.sparse(), start, stop, False, NO_GUESS, width, *scratch, unused)
        return scratch.hi[:width, : stop - start], self.tally(units, scratch)


def _total(parts: Sequence[Moments]) -> Moments:
    gram = parts[0].gram
    for part in parts[1:]:
        add_into(gram, part.gram)
    mirror(gram)
    return parts[0] if len(parts) == 1 else Moments(gram, reduce(Tally.merge, [part.tally for part in parts]))
