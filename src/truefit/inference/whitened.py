"""The fitted rows in orthonormal coordinates, where no unit or offset can cost digits.

Row i is qᵢ, with Σ qᵢqᵢᵀ = I, and its residual eᵢ = √wᵢ rᵢ. Its leverage is hᵢ = ‖qᵢ‖².
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from truefit.core.block import Block
from truefit.core.threads import parallel_map, single_threaded_blas, split
from truefit.formula.batch import Batch
from truefit.formula.encoding import encode, numbers
from truefit.inference.estimate import Estimate

State = TypeVar("State")

CANCELLATION = 1e3  # float64 then leaves 13 digits
FULL_LEVERAGE = 1e-10  # a 1 - h below this has few digits, and counts as 0
_MANY = 16  # combinations of dense columns, from which BLAS is the quicker
_RUN_CELLS = 80_000  # of a run, which stays in the second-level cache


class Run(NamedTuple):
    """The rows used, of some consecutive ones. All is scaled, and the caller may overwrite `q` and `e`."""

    q: np.ndarray  # [rank, row]
    e: np.ndarray
    rows: np.ndarray | slice  # where they are in the batch
    counts: np.ndarray | float  # how many repeated rows each stands for

    def leverage(self) -> np.ndarray:
        """Of one of the repeats, if a row stands for several."""
        return np.einsum("ij,ij->j", self.q, self.q) / self.counts

    def slack(self) -> np.ndarray:
        """1 - h, or NaN for a row that the model fits exactly whatever its response."""
        slack = 1 - self.leverage()
        slack[slack < FULL_LEVERAGE] = np.nan
        return slack


def combine_run(
    block: Block, units: np.ndarray, weights: np.ndarray, exact: bool, span: tuple[int, int]
) -> np.ndarray:
    """`Block.combine` for a run. Many float64 combinations are quicker as one product with the basis."""
    width, size = block.width, weights.shape[1]
    if exact or len(weights) < (_MANY if size == width else 3):
        return block.combine(units, weights, exact, span)
    basis = block.combine(units, np.eye(width, dtype=np.complex128), False, span)
    if size > width:
        (start, stop), rows = span, np.arange(basis.shape[1])
        basis = np.vstack([basis, np.zeros((size - width, len(rows)))])
        for first, factors, column in block.layout.slots:
            basis[first + block.cells[factors, start:stop].clip(0), rows] = basis[column]
        indptr, indices, values, first = block.csr
        if len(indptr):
            entries = slice(indptr[start], indptr[stop])
            owners = np.repeat(rows, np.diff(indptr[start : stop + 1]))
            basis[first + indices[entries], owners] = values[entries] * basis[0, owners]
    with np.errstate(all="ignore"):  # a row left out is NaN
        return np.ascontiguousarray(weights.real) @ basis


def run_length(rank: int) -> int:
    return max(_RUN_CELLS // (rank + 1) // 512, 1) * 512


def fold_runs(
    size: int,
    length: int,
    step: Callable[[int, int], State],
    merge: Callable[[State, State], State],
    state_rows: int = 0,
) -> State:
    """step(start, stop) for runs of `length` rows, merged in order, on threads.

    The pieces do not depend on the number of threads, so neither does the result. A state that takes the
    memory of `state_rows` rows is made few enough times to stay well below the data's size.
    """

    def piece(span: tuple[int, int]) -> State:
        starts = range(span[0], max(span[1], 1), length)
        return reduce(merge, (step(start, min(start + length, span[1])) for start in starts))

    return reduce(merge, map_pieces(piece, size, length, state_rows))


def map_pieces(
    function: Callable[[tuple[int, int]], State], size: int, length: int, state_rows: int
) -> list[State]:
    """function((start, stop)) for a few pieces of whole runs, on threads."""
    spans = split(size, min(max(size // (4 * max(length, state_rows)), 1), 32), length)
    if size <= length:
        return [function(spans[0])]
    with single_threaded_blas():
        return parallel_map(function, spans)


class Whitened:
    """A batch of the rows that `estimate` was fitted to. A fit that is not classical has no q."""

    def __init__(self, estimate: Estimate, batch: Batch) -> None:
        self.estimate, self.size = estimate, batch.size
        self.block = encode(batch, estimate.design, unseen="missing")  # a level of incomplete rows only
        spec, residual = estimate.design.spec, estimate.solution.residual[:1]
        whitener = estimate.problem.factorisation.whitener if estimate.solution.classical else residual[:0]
        self.rank, self.length = len(whitener), run_length(len(whitener))
        self._weights = None if spec.recipe.weights is None else numbers(batch, spec, spec.recipe.weights)
        self._combinations = np.vstack([whitener, residual])
        self._exact_q = estimate.cancels(whitener, 1, CANCELLATION)
        self._exact_e = estimate.cancels(residual, estimate.rss, CANCELLATION)

    def run(self, start: int, stop: int) -> Run:
        units, span = self.estimate.units, (start, stop)
        both = combine_run(self.block, units, self._combinations, self._exact_q, span)
        if self._exact_e and not self._exact_q:
            both[-1:] = self.block.combine(units, self._combinations[-1:], True, span)
        rows: np.ndarray | slice = slice(start, stop)
        if (left_out := np.isnan(both[-1])).any():
            both, rows = both.compress(~left_out, axis=1), start + np.flatnonzero(~left_out)
        repeats = self._weights if self.estimate.frequency else None
        return Run(both[:-1], both[-1], rows, 1.0 if repeats is None else repeats[rows].astype(np.float64))

    def root_weights(self, run: Run) -> np.ndarray | float:
        """√w, scaled."""
        if self._weights is None:
            return 1.0
        unit = self.estimate.measurement.moments.tally.weight_unit
        return np.sqrt(self._weights[run.rows].astype(np.float64) * unit)

    def fold(self, step: Callable[[Run], State], merge: Callable[[State, State], State]) -> State:
        return fold_runs(self.size, self.length, lambda *span: step(self.run(*span)), merge, 4 * self.rank)
