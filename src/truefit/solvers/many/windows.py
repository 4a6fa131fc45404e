"""Rolling fits: which rows each window has, and solving them all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.core.block import Block
from truefit.core.kernels.simd import LANES
from truefit.core.kernels.tiles import USED
from truefit.core.threads import parallel_map, split
from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement, no_rows_message
from truefit.errors import DataError, OptionError
from truefit.formula.batch import Batch, Field, Labels
from truefit.formula.design import Design
from truefit.formula.encoding import design_for, encode
from truefit.solvers.many.grouped import weightings
from truefit.solvers.many.keys import chained, group_by, key_columns
from truefit.solvers.many.lanes import PIECE
from truefit.solvers.many.solving import Answers, Model, solve_stack
from truefit.solvers.many.stack import Stack
from truefit.solvers.many.sweeps import roll
from truefit.solvers.memory import check_memory

_RUN = 32_768  # windows that one thread takes at a time
_STACK_BYTES = 32 << 20


class Rolled(NamedTuple):
    """Everything has a row for each row of the data."""

    design: Design
    answers: Answers
    nobs: np.ndarray
    keys: list[Labels]
    row_numbers: np.ndarray


class Windows(NamedTuple):
    """Window w holds rows[firsts[w] : ends[w]], all usable, and belongs to row targets[w] of the data."""

    rows: np.ndarray
    firsts: np.ndarray
    ends: np.ndarray
    targets: np.ndarray

    def take(self, chosen: slice | np.ndarray) -> "Windows":
        return Windows(self.rows, self.firsts[chosen], self.ends[chosen], self.targets[chosen])


def _usable(block: Block) -> np.ndarray:
    """Which rows are complete and have weight. Raises for an invalid one."""
    constant = np.eye(1, len(block.layout.tile_columns), dtype=np.complex128)
    return ~np.isnan(block.combine(np.ones((2, len(block.table))), constant, False)[0])


def _column(parts: Sequence[np.ndarray | Labels]) -> np.ndarray | Labels:
    labels = [part for part in parts if isinstance(part, Labels)]
    return chained(labels) if labels else np.concatenate([np.asarray(part) for part in parts])


def _whole(data: Dataset, extra: list[Field]) -> tuple[Batch, np.ndarray]:
    """All the rows as one batch, and which are usable. Batches are checked apart, to name their file."""
    batches, usable = [], []
    for batch in data.batches(extra):
        batches.append(batch)
        usable.append(_usable(encode(batch, design_for(batch, data.spec))))
    if not any(batch.size for batch in batches):
        raise DataError(no_rows_message(0, 0))
    if len(batches) == 1:
        return batches[0], usable[0]
    numbers = np.concatenate([batch.row_numbers(np.arange(batch.size)) for batch in batches])
    columns = {key: _column([batch.columns[key] for batch in batches]) for key in (*data.spec.fields, *extra)}
    return Batch(columns, len(numbers), numbers.__getitem__), np.concatenate(usable)


def _settled_design(batch: Batch, design: Design, any_usable: bool) -> Design:
    """Without unused levels, and refused as a fit to all the rows would be."""
    if any_usable and not design.levels:
        return design
    block = encode(batch, design)
    units = block.choose_units()
    moments = block.moments(np.ones((2, len(block.table))) if units is None else units)
    return Measurement(design, moments).settled().design


def _all_windows(usable: np.ndarray, keys: list[Labels], window: int) -> tuple[Windows, np.ndarray]:
    """The window that ends at each row that has a key, and whether it is full."""
    order, starts = np.arange(len(usable)), np.zeros(1, np.int64)
    if keys:
        order, bounds = group_by(keys).runs()
        starts, usable = np.repeat(bounds[:-1], np.diff(bounds)), usable[order]
    before = np.concatenate([[0], np.cumsum(usable)])
    reach = np.arange(1 - window, len(order) + 1 - window)
    return Windows(order[usable], before[np.maximum(reach, starts)], before[1:], order), reach >= starts


def roll_windows(data: Dataset, by: Sequence[str], window: int | None, min_rows: int | None) -> Rolled:
    """A fit to the last `window` rows of its group at each row; to all of them so far if that is None."""
    batch, usable = _whole(data, [(name, "label") for name in by])
    design, keys = (
        _settled_design(batch, design_for(batch, data.spec), bool(usable.any())),
        key_columns(batch, by),
    )
    terms = len(design.names)
    if window is not None and window < terms and not design.levels:
        raise OptionError(f"A window of {window:,} rows cannot fit {terms:,} terms. Make it longer.")
    windows, full = _all_windows(usable, keys, min(window or batch.size, batch.size + 1))
    nobs = np.zeros(batch.size, np.int64)
    nobs[windows.targets] = sizes = windows.ends - windows.firsts
    least = min_rows or (terms if window is None else 0)
    windows = windows.take(sizes >= least if least else full & (sizes > 0))
    if len(windows.targets) == 0:
        wanted = f"{least:,} usable" if least else f"{window:,}"
        raise DataError(
            f"No window reaches {wanted} rows; the most usable rows in one are {nobs.max():,}. "
            "Shorten the window, or set min_rows lower."
        )
    answers, unfitted = Answers.unfilled(batch.size, design, predicting=False), np.ones(batch.size, bool)
    unfitted[windows.targets] = False
    answers.blank(np.flatnonzero(unfitted))
    _solve(batch, design, windows, answers)
    return Rolled(design, answers, nobs, keys, batch.row_numbers(np.arange(batch.size)))


def _solve(batch: Batch, design: Design, windows: Windows, answers: Answers) -> None:
    blocks = [encode(batch, design, weighted=w, unseen="missing") for w in weightings(design.spec)]
    size, longest = design.basis.size, int((windows.ends - windows.firsts).max())
    check_memory(3 * PIECE + longest // (2 * PIECE), size, f"Windows of {longest:,} rows")
    starts = np.concatenate([[0], np.cumsum((np.arange(size) // LANES + 1) * LANES)])
    model = Model.of(design, blocks[0].rounding)

    def sweep(block: Block, some: Windows, stack: Stack) -> np.ndarray:
        reader, solved = (
            block.reader(np.empty((2, len(block.table))), some.rows),
            np.zeros_like(some.ends, bool),
        )
        source = reader, block.sparse(), block.scratch(rows=PIECE)
        roll(*source, starts, some.firsts, some.ends, model, answers, some.targets, solved, stack)
        return solved

    def solve_run(run: tuple[int, int]) -> None:
        rest = windows.take(slice(*run))
        if not design.spec.learns:
            rest = rest.take(~sweep(blocks[0], rest, Stack.of_no_rows(0, design)))
        step = max(PIECE, _STACK_BYTES // (16 * size**2))
        for at in range(0, len(rest.targets), step):
            some = rest.take(slice(at, at + step))
            stacks = [Stack.of_no_rows(len(some.targets), design) for _ in blocks]
            for block, stack in zip(blocks, stacks, strict=True):
                sweep(block, some, stack)
                stack.counts[:, USED] = some.ends - some.firsts
            solve_stack(design, stacks, model.rounding, answers, some.targets)

    # A run starts by summing a whole window, so runs grow with the window to keep the time linear.
    count = len(windows.targets)
    parallel_map(solve_run, split(count, max(1, count // max(_RUN, longest // 4))))
