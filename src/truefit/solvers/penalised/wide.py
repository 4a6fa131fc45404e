"""Telling wide data from tall, and reading them into an `OnRows`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from truefit import limits
from truefit.core.block import Block
from truefit.core.moments import Moments, Tally
from truefit.core.problem import Columns
from truefit.engine.dataset import Dataset
from truefit.engine.measurement import Measurement, no_rows_message
from truefit.engine.scan import RemoteSource
from truefit.errors import DataError, LimitError
from truefit.formula.batch import Batch, Level
from truefit.formula.design import Design, design_of
from truefit.formula.encoding import design_for, encode, labels_of
from truefit.formula.levels import check_baseline, refuse_identifier
from truefit.solvers.penalised.on_moments import OnMoments
from truefit.solvers.penalised.on_rows import OnRows, Table
from truefit.solvers.penalised.system import System

# Up to here cross-products are cheap whatever the rows, and they give more digits and allow updates.
NARROW = 200


def system_of(data: Dataset) -> System:
    """Read the data by the route that suits their shape."""
    return read_rows(data)[0] if is_wide(data) else OnMoments(data.measure())


def is_wide(data: Dataset) -> bool:
    """Whether there are many columns, and more than rows or than a matrix of cross-products may have."""
    spec = data.spec
    columns = len(spec.recipe.others) if spec.recipe.sparse else max(len(spec.products), len(spec.terms))
    if columns > limits.COLUMNS:
        return True
    at_hand = data.source.rereadable and not isinstance(data.source, RemoteSource)
    if spec.learns or not at_hand or (columns <= NARROW and not spec.factors):
        return False
    rows = 0
    for batch in data.batches():
        if (rows := rows + batch.size) > limits.COLUMNS:
            return False
        columns = max(columns, design_for(batch, spec).basis.size - 2)
    return columns > max(rows, NARROW)


def read_rows(data: Dataset) -> tuple[OnRows, np.ndarray]:
    """The system of all the rows, and the mask of those in use."""
    from scipy.sparse import hstack

    if data.spec.learns:
        raise LimitError(
            f"center(), scale() and poly() need a model of at most {limits.COLUMNS:,} columns. Leave them "
            "out: a penalty standardises the columns itself."
        )
    if not (batches := list(data.batches())):
        raise DataError(no_rows_message(0, 0))
    design = _design(batches, data)
    blocks = [encode(batch, design, unseen="missing") for batch in batches]
    chosen = (units for block in blocks if (units := block.choose_units()) is not None)
    units = next(chosen, np.ones((2, len(blocks[0].table))))
    tiles, tallies = zip(*(block.columns(units) for block in blocks), strict=True)
    if (tally := reduce(Tally.merge, tallies)).used == 0:
        raise DataError(no_rows_message(tally.missing, tally.zero_weight))
    masks = [tile[0] > 0 for tile in tiles]
    centres = _sparse_centres(blocks[0], masks[0], design) * data.spec.intercept
    parts = [_basis(*each, centres) for each in zip(blocks, tiles, masks, strict=True)]
    roots = np.concatenate([tile[0, mask] for tile, mask in zip(tiles, masks, strict=True)])
    join = np.hstack if isinstance(parts[0], np.ndarray) else lambda each: hstack(each, "csr")
    measurement = Measurement(design, Moments(np.array([[roots @ roots]], np.complex128), tally))
    table = _table(measurement.problem.columns, parts[0] if len(parts) == 1 else join(parts), roots, centres)
    if not (
        data.spec.recipe.sparse or isinstance(table.x, np.ndarray) or 4 * table.x.nnz < np.prod(table.x.shape)
    ):
        table = table._replace(x=table.x.toarray())
    return OnRows(measurement, table), np.concatenate(masks)


def rows_in_use(batch: Batch, design: Design) -> np.ndarray:
    """The mask of the rows that are complete and have a positive weight."""
    block, nothing = encode(batch, design, unseen="missing"), np.zeros((1, design.basis.size), np.complex128)
    return ~np.isnan(block.combine(np.ones((2, len(block.table))), nothing, False)[0])


def _design(batches: Sequence[Batch], data: Dataset) -> Design:
    """The design with the levels of all the rows in use."""
    spec, kept = data.spec, []
    designs = [design_for(batch, spec) for batch in batches]
    masks = [rows_in_use(*pair) for pair in zip(batches, designs, strict=True) if spec.factors]
    if not any(mask.any() for mask in masks):
        return designs[0]
    for index, factor in enumerate(spec.factors):
        levels, used = designs[0].levels[index], set[Level]()
        for batch, design, mask in zip(batches, designs, masks, strict=True):
            levels, labels = levels.join(design.levels[index], factor), labels_of(factor, batch, spec)
            used.update(
                levels.values[at] for at in levels.positions(labels.levels)[np.unique(labels.codes[mask])]
            )
        kept.append(replace(levels, values=tuple(level for level in levels.values if level in used)))
        refuse_identifier(factor, len(used), sum(int(mask.sum()) for mask in masks))
        check_baseline(factor, kept[-1])
    return design_of(spec, tuple(kept))


def _sparse_centres(block: Block, mask: np.ndarray, design: Design) -> np.ndarray:
    """A centre for each sparse column that is mostly filled, as it may be a timestamp; else 0."""
    starts, indices, values, first = block.csr
    if not len(starts):
        return np.zeros(design.basis.size)
    used = np.repeat(mask, np.diff(starts))
    places = indices[used] + first
    filled = np.bincount(places, minlength=design.basis.size)
    return np.bincount(places, values[used] / filled[places], len(filled)) * (2 * filled > mask.sum())


def _basis(block: Block, tile: np.ndarray, mask: np.ndarray, centres: np.ndarray) -> Any:
    """√w (z - centres) for the rows in use, [basis column, row]: dense if the tile is all of it."""
    from scipy.sparse import csr_array, vstack

    tile = tile if mask.all() else tile.compress(mask, 1)
    size, count = len(block.layout.tile_columns), tile.shape[1]
    if size == len(tile):
        return tile
    parts, slots = [csr_array(tile)], block.layout.slots
    starts, indices, values, first = block.csr
    ends = [*slots[1:, 0], first or size]
    for (start, cells, source), end in zip(slots, ends, strict=False):
        places = block.cells[cells, mask], np.arange(count)
        parts.append(csr_array((tile[source], places), (end - start, count)))
    if len(starts):
        matrix = csr_array((values, indices, starts), (block.size, size - first))[np.flatnonzero(mask)]
        matrix = matrix - csr_array(np.ones((count, 1))) @ csr_array(centres[None, first:])
        parts.append((matrix.T * tile[:1]).tocsr())
    return vstack(parts, "csr")


def _table(columns: Columns, basis: Any, roots: np.ndarray, centres: np.ndarray) -> Table:
    """T z. With an intercept, the constant in each column is set aside as its offset."""
    from scipy.sparse import csr_array

    first, (owners, places), entries = int(columns.intercept), columns.places.T, columns.entries.real
    count, slopes = len(columns.exponents), columns.predictors - first
    aside = (places == 0) & columns.intercept
    offsets = np.bincount(owners, entries * (aside + centres[places]), count)[first:]
    owners, places, entries = owners[~aside] - first, places[~aside], entries[~aside]
    is_dense = isinstance(basis, np.ndarray)
    if is_dense and len(owners) == len(offsets) and (places == owners + 1).all() and (entries == 1).all():
        return Table(basis[1 : slopes + 1], basis[slopes + 1 : count].copy(), roots, offsets, centres)
    values = csr_array((entries, (owners, places)), (len(offsets), basis.shape[0])) @ basis
    return Table(
        values[:slopes], values[slopes:] if is_dense else values[slopes:].toarray(), roots, offsets, centres
    )
