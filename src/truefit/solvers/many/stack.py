"""`Stack`: the moments of many sets of rows, each in units of its own. Measuring and merging them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from truefit.core.block import NO_GUESS, Block
from truefit.core.kernels import dd
from truefit.core.kernels.compiled import kernel, leaf, routine
from truefit.core.kernels.gathering import Reader
from truefit.core.kernels.gram import Sparse, accumulate
from truefit.core.kernels.linalg import mirror
from truefit.core.kernels.simd import prefetch
from truefit.core.kernels.tiles import FIRST_INVALID, LOG_WEIGHT, USED, choose_units
from truefit.core.moments import Moments, Tally
from truefit.core.threads import parallel_map, split
from truefit.formula.basis import Basis, FactorSet, Monomial
from truefit.formula.design import Design
from truefit.solvers.memory import check_memory

_THREAD_WORK = 4_000_000


def in_runs(function: Callable[[int, int], object], count: int, work: float) -> None:
    """function(start, stop) over range(count), on threads if the multiply-adds in all repay it."""
    parallel_map(lambda run: function(*run), split(count, min(int(work // _THREAD_WORK) + 1, 64)))


class Stack(NamedTuple):
    """The arrays of `Moments` and `Tally`, with one more axis in front."""

    grams: np.ndarray
    units: np.ndarray
    ranges: np.ndarray
    counts: np.ndarray

    @classmethod
    def of_no_rows(cls, count: int, design: Design) -> "Stack":
        size, shape = design.basis.size, (count, 2, 1 + len(design.spec.variables))
        check_memory(count, size, f"{count:,} groups")
        units, ranges = np.zeros(shape), np.empty(shape)
        units[:, 0], ranges[:, 0], ranges[:, 1] = 1, np.inf, -np.inf
        counts = np.zeros((count, FIRST_INVALID + 1))
        counts[:, FIRST_INVALID] = np.inf
        return cls(np.zeros((count, size, size), np.complex128), units, ranges, counts)

    def moments(self, at: int, rounding: np.ndarray) -> Moments:
        gram, units, ranges, counts = (array[at].copy() for array in self)
        return Moments(gram, Tally(units, rounding, ranges, counts[:FIRST_INVALID]))

    def levels_present(self, design: Design) -> list[np.ndarray]:
        """For each factor, [set, level]: whether a row that is used has the level."""
        weights = self.grams.diagonal(axis1=1, axis2=2).real
        starts = [design.basis.index((), [(factor, 0)]) for factor in range(len(design.levels))]
        return [weights[:, at : at + len(each)] > 0 for at, each in zip(starts, design.levels, strict=True)]


def basis_sources(design: Design, old: Design) -> np.ndarray:
    """For each basis column, the same one under the `old` levels, or -1."""
    pairs = zip(design.levels, old.levels, strict=True)
    return design.basis.sources_in(old.basis, [own.positions(new.values or [""]) for new, own in pairs])


@leaf
def _fit_scales(units: np.ndarray, ranges: np.ndarray) -> bool:
    """Rescale any variable whose values are far from ±1. Returns whether there was one."""
    changed = False
    for v in range(1, units.shape[1]):
        centre = units[1, v] / units[0, v]
        reach = max(ranges[1, v] / 2 - centre / 2, centre / 2 - ranges[0, v] / 2)
        if reach > 0 and not 1 / 256 < reach * units[0, v] < 256:
            units[0, v] = math.ldexp(1.0, -min(max(math.frexp(reach)[1], -1000), 1000))
            units[1, v], changed = centre * units[0, v], True
    return changed


@routine
def reading(reader: Reader, rows: np.ndarray, units: np.ndarray) -> Reader:
    return Reader(reader.table, rows, reader.cells, units, reader.products)


@leaf
def _prefetch_rows(table: np.ndarray, rows: np.ndarray) -> None:
    """A group's rows lie scattered, and waiting for them one by one would cost more than the sums."""
    for v in range(0 if table[0, 0] else 1, len(table)):
        for row in rows:
            prefetch(table[v, 0] + row * table[v, 1])


@kernel
def _measure(
    reader: Reader,
    sparse: Sparse,
    bounds: np.ndarray,
    start: int,
    stop: int,
    guess: np.ndarray,
    hi: np.ndarray,
    lo: np.ndarray,
    stack: Stack,
) -> None:
    for g in range(start, stop):
        own = reading(reader, reader.rows[bounds[g] : bounds[g + 1]], stack.units[g])
        gram, ranges, tally = stack.grams[g], stack.ranges[g], stack.counts[g]
        _prefetch_rows(own.table, own.rows[: hi.shape[1]])
        choose_units(own, len(own.rows))
        for last_try in (False, True):
            accumulate(own, sparse, 0, len(own.rows), True, guess, 0, hi, lo, ranges, tally, gram)
            if last_try or not _fit_scales(own.units, ranges):
                break
            gram[:], tally[:FIRST_INVALID] = 0, 0
        mirror(gram)


def measure_runs(block: Block, design: Design, rows: np.ndarray, bounds: np.ndarray) -> Stack:
    """The moments of each rows[bounds[g] : bounds[g + 1]], in double-double."""
    stack = Stack.of_no_rows(len(bounds) - 1, design)
    reader, sparse = block.reader(np.empty((0, 0)), rows), block.sparse()

    def measure(start: int, stop: int) -> None:
        hi, lo, _, _ = block.scratch()
        _measure(reader, sparse, bounds, start, stop, NO_GUESS, hi, lo, stack)

    in_runs(measure, len(bounds) - 1, len(rows) * block.width * (16 + 2 * block.width))
    if (invalid := stack.counts[:, FIRST_INVALID].min(initial=np.inf)) < np.inf:
        raise block.explain(int(invalid))
    return stack


def _shift_plan(basis: Basis) -> tuple[np.ndarray, np.ndarray]:
    """The power of each variable in each basis column, and the steps (v, k, lower) of a Taylor shift.

    Doing column k += dᵥ · column lower, for each step in turn, takes every zᵖ to (z + d)ᵖ.
    """
    columns: dict[tuple[FactorSet, Monomial, int], int]  # (factors, monomial, cell) -> basis column
    columns = {((), monomial, 0): at for monomial, at in basis.tile_column.items()}
    for (factors, monomial), start in basis.offsets.items():
        columns |= {(factors, monomial, c): start + c for c in range(math.prod(basis.shape(factors)))}
    powers, steps = np.zeros((basis.size, len(basis.tile_column) - len(basis.layout.products)), np.int64), []
    for (factors, monomial, cell), at in columns.items():
        for v in set(monomial):
            powers[at, v], first = monomial.count(v), monomial.index(v)
            lower = columns[factors, monomial[:first] + monomial[first + 1 :], cell]
            steps += [(v, sweep, -powers[at, v], at, lower) for sweep in range(powers[at, v])]
    return powers, np.array([(v, *pair) for v, _, _, *pair in sorted(steps)], np.int64).reshape(-1, 3)


@kernel
def _add_shifted(
    total: Stack, part: Stack, targets: np.ndarray, sources: np.ndarray, powers: np.ndarray, steps: np.ndarray
) -> None:
    """total[targets[g]] += S G Sᵀ, where G is part[g] and S takes its units to the total's: z' = 2ᵉ z + d."""
    size = len(sources)
    gram, scales = np.empty((size, size), np.complex128), np.empty(size, np.int64)
    for g in range(len(targets)):
        if part.counts[g, USED] == 0:
            continue
        old, new, into = part.units[g], total.units[targets[g]], total.grams[targets[g]]
        _fit_scales(new, total.ranges[targets[g]])
        scales[:] = 0
        for v in range(old.shape[1]):
            exponent = math.frexp(new[0, v])[1] - math.frexp(old[0, v])[1]
            for k in range(size):
                scales[k] += exponent * powers[k, v] if v else exponent // 2  # rows carry √w
        for j in range(size):
            for k in range(size):
                entry = part.grams[g, sources[j], sources[k]] if min(sources[j], sources[k]) >= 0 else 0j
                factor = math.ldexp(1.0, min(scales[j] + scales[k], 1023))
                gram[j, k] = complex(entry.real * factor, entry.imag * factor)
        for s in range(len(steps)):
            v, j, lower = steps[s, 0], steps[s, 1], steps[s, 2]
            gap = dd.two_sum(old[1, v] / old[0, v] * new[0, v], -new[1, v])
            for k in range(size if gap.real != 0 else 0):
                gram[j, k] = dd.add_product(gram[j, k], gap, gram[lower, k])
            for k in range(size if gap.real != 0 else 0):
                gram[k, j] = dd.add_product(gram[k, j], gap, gram[k, lower])
        for j in range(size):
            for k in range(j + 1):
                into[j, k] = into[k, j] = dd.add(into[j, k], gram[j, k])
        total.counts[targets[g], LOG_WEIGHT] += part.counts[g, USED] * math.log(new[0, 0] / old[0, 0])


def merge_stacks(parts: Sequence[tuple[Stack, Design, np.ndarray]], count: int, design: Design) -> Stack:
    """Add up parts, each given with its design and the distinct place of each of its sets among `count`.

    A set keeps the centres of the part that has most of its rows.
    """
    total, most = Stack.of_no_rows(count, design), np.zeros(count)
    for part, _, targets in parts:
        larger = part.counts[:, USED] > most[targets]
        most[targets[larger]], total.units[targets[larger]] = part.counts[larger, USED], part.units[larger]
        total.ranges[targets, 0] = np.minimum(total.ranges[targets, 0], part.ranges[:, 0])
        total.ranges[targets, 1] = np.maximum(total.ranges[targets, 1], part.ranges[:, 1])
        total.counts[targets] += part.counts
    plan = _shift_plan(design.basis)
    for part, own, targets in parts:
        _add_shifted(total, part, targets, basis_sources(design, own), *plan)
    return total
