"""Turning a batch of typed rows into a `Block` for the core."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from truefit import limits
from truefit.core.addresses import describe, readable, rounding_of
from truefit.core.block import NO_CELLS, Block
from truefit.core.kernels.gathering import describe_columns
from truefit.errors import DataError, LimitError, suggest
from truefit.formula.batch import MICROSECONDS_PER_DAY, Batch, Labels, MatrixColumns
from truefit.formula.design import Design, design_of
from truefit.formula.expressions import Expression, evaluate
from truefit.formula.levels import Levels, present, refuse_identifier
from truefit.formula.parts import Factor
from truefit.formula.spec import Spec

_ZERO = np.zeros(1)
_LEAST_SPARSE = 1e-120  # sparse columns are not scaled


def numbers(batch: Batch, spec: Spec, name: str) -> np.ndarray:
    values = batch.columns[spec.field(name)]
    assert not isinstance(values, Labels)
    return values


def values_of(expression: Expression, batch: Batch, spec: Spec, rows: slice = slice(None)) -> np.ndarray:
    """An expression in each row, as float64, with times in days."""

    def read(name: str) -> np.ndarray:
        values = numbers(batch, spec, name)[rows]
        return values / MICROSECONDS_PER_DAY if spec.kinds.get(name) == "time" else values

    return evaluate(expression, read, dict(zip(spec.buried, spec.recipe.learned, strict=False)))


def variable_values(variable: Expression, batch: Batch, spec: Spec) -> np.ndarray:
    """A variable as the core reads it: a bare column is not converted or copied."""
    return (
        numbers(batch, spec, variable.value) if variable.op == "column" else values_of(variable, batch, spec)
    )


def labels_of(factor: Factor, batch: Batch, spec: Spec) -> Labels:
    if factor.expression.op == "column":
        labels = batch.columns[factor.expression.value, "label"]
        assert isinstance(labels, Labels)
        return labels
    values = values_of(factor.expression, batch, spec)
    if np.isinf(values).any():
        raise _undefined(factor.expression, batch, spec, int(np.isinf(values).argmax()))
    distinct, codes = np.unique(values, return_inverse=True)
    whole = bool if factor.expression.op in ("<", "<=", ">", ">=", "==", "!=") else int
    levels = tuple(whole(v) if v.is_integer() else v for v in distinct[~np.isnan(distinct)].tolist())
    return Labels(np.where(np.isnan(values), -1, codes), levels)


def design_for(batch: Batch, spec: Spec) -> Design:
    """The design whose levels are those in this batch."""
    found = []
    for factor in spec.factors:
        labels = labels_of(factor, batch, spec)
        values = present(labels)
        if len(values) > limits.COLUMNS:
            refuse_identifier(factor, len(values), batch.size)
            raise LimitError(
                f"{factor.name} has at least {len(values):,} levels; the limit is {limits.COLUMNS:,}. "
                "Pool the rare ones, or use fit_groups (--by) for a model per level."
            )
        found.append(Levels.arranged(factor, values, labels.declared))
    return design_of(spec, tuple(found))


def encode(
    batch: Batch, design: Design, *, response: bool = True, weighted: bool = True, unseen: str = "error"
) -> Block:
    """The batch as a block. Without `response` it needs only the predictors, and has no weights."""
    spec = design.spec
    table = np.zeros((1 + len(spec.variables), 3), np.int64)
    rounding = np.zeros(len(table))
    wanted = spec.variables if response else spec.predictors
    owners, done = [], 0
    matrix = batch.columns if isinstance(batch.columns, MatrixColumns) else None
    if (
        matrix is not None
        and matrix.names
        and matrix.names == spec.recipe.others
        and not (spec.recipe.sparse or spec.factors)
    ):
        # All of a matrix's columns at once: a small fit has no time to look at each.
        owners.append(x := readable(matrix.x))
        done = x.shape[1]
        table[1], rounding[1] = describe(x), rounding_of(matrix.x)
        describe_columns(table, rounding, done, x.strides[1])
    for index in range(done, len(wanted)):
        variable = wanted[index]
        values = variable_values(variable, batch, spec)
        owners.append(readable(values))
        inputs = (
            [values] if variable.op == "column" else [numbers(batch, spec, n) for n in variable.columns()]
        )
        table[index + 1], rounding[index + 1] = describe(owners[-1]), max(map(rounding_of, inputs))
    if not response:
        table[len(wanted) + 1 :, 0] = _ZERO.ctypes.data  # with stride 0, a column of zeros

    weights = (
        None if spec.recipe.weights is None or not response else numbers(batch, spec, spec.recipe.weights)
    )
    if weights is not None and not weighted:
        weights = np.where(weights > 0, 1.0, weights)
    cells = _cells(batch, design, weights, response, unseen) if spec.factors else NO_CELLS
    block = Block(
        batch.size,
        design.basis.layout,
        table,
        rounding,
        owners,
        partial(_invalid, batch, spec, wanted),
        cells,
    )
    if spec.recipe.sparse:
        assert matrix is not None
        weights = _attach_sparse(block, batch, matrix, design, weights, response)
    if weights is not None:
        owners.append(readable(weights))
        table[0] = describe(owners[-1])
    return block


def is_missing(column: np.ndarray | Labels) -> np.ndarray:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def check_frequencies(batch: Batch, spec: Spec) -> None:
    weights = numbers(batch, spec, str(spec.recipe.weights))
    if (fractional := np.floor(weights) < weights).any():
        row = int(fractional.argmax())
        raise DataError(
            f"Frequency weights count rows, so they must be whole, but {spec.recipe.weights!r} has "
            f"{weights[row]:g} in {batch.locate(row)}. For precision weights, leave the frequency option out."
        )


def _cells(
    batch: Batch, design: Design, weights: np.ndarray | None, fitting: bool, unseen: str
) -> np.ndarray:
    codes = []
    for factor, levels in zip(design.spec.factors, design.levels, strict=True):
        labels = labels_of(factor, batch, design.spec)
        positions = np.append(levels.positions(labels.levels), np.int32(-1))
        codes.append(positions.take(labels.codes, mode="wrap"))
        if unseen == "error" and (positions[:-1] < 0).any():
            strangers = (codes[-1] < 0) & (labels.codes >= 0) & (True if weights is None else weights > 0)
            for field in design.spec.fields if fitting else ():  # a row that is left out may have any level
                strangers &= ~is_missing(batch.columns[field])
            if strangers.any():
                level = labels.levels[labels.codes[row := int(strangers.argmax())]]
                raise DataError(
                    f"Column {factor.expression.text!r} has the category {level!r} in {batch.locate(row)}, "
                    f"which the model does not know. {suggest(level, levels.values)} To predict such rows as "
                    'missing, pass unseen="missing" (--unseen missing).'
                )
    basis = design.basis
    return np.array([basis.cells(each, [codes[f] for f in each]) for each in basis.factor_sets], np.int32)


def _attach_sparse(
    block: Block,
    batch: Batch,
    matrix: MatrixColumns,
    design: Design,
    weights: np.ndarray | None,
    fitting: bool,
) -> np.ndarray | None:
    """Give the block its CSR matrix. Returns the weights, made missing for rows with a missing value."""
    x = matrix.x
    indptr, indices = np.array(x.indptr, np.int64), np.array(x.indices, np.int64)
    values = np.require(x.data, np.float64, ["C", "W"])
    block.csr = (indptr, indices, values, design.basis.first_sparse)
    sizes = np.abs(values)
    if len(values) and sizes.min() > _LEAST_SPARSE and sizes.max() < np.inf:
        return weights
    largest = np.zeros(x.shape[1])
    np.fmax.at(largest, indices, sizes)
    for column in np.flatnonzero((largest > 0) & (largest <= _LEAST_SPARSE) & fitting)[:1]:
        raise DataError(
            f"The sparse column {matrix.names[column]!r} has no value above {_LEAST_SPARSE}, so its squares "
            "would vanish. Rescale it, or pass X dense."
        )
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad) == 0:
        return weights
    weights = np.ones(batch.size) if weights is None else weights.astype(np.float64)
    rows = np.searchsorted(indptr, bad, "right") - 1
    for at in np.flatnonzero(np.isinf(values[bad]) & (weights[rows] > 0))[:1]:
        raise _infinite(matrix.names[indices[bad[at]]], values[bad[at]], batch, rows[at])
    weights[rows[weights[rows] > 0]] = np.nan
    return weights


def _invalid(batch: Batch, spec: Spec, variables: Sequence[Expression], row: int) -> DataError:
    """Why the core refused a row."""
    for variable in variables:
        if np.isinf(values_of(variable, batch, spec, slice(row, row + 1))[0]):
            return _undefined(variable, batch, spec, row)
    weight = numbers(batch, spec, str(spec.recipe.weights))[row]
    return DataError(
        f"The weights column {spec.recipe.weights!r} has {weight:g} in "
        f"{batch.locate(row)}. A weight must be finite and not negative; 0 leaves the row out."
    )


def _infinite(name: str, value: float, batch: Batch, row: int) -> DataError:
    return DataError(
        f"Column {name!r} has {value} in {batch.locate(row)}. Correct it, or leave the cell empty to leave "
        "the row out."
    )


def _undefined(expression: Expression, batch: Batch, spec: Spec, row: int) -> DataError:
    def value(node: Expression) -> float:
        return float(values_of(node, batch, spec, slice(row, row + 1)).item())

    cause = next(node for node in expression.walk() if np.isinf(value(node)))
    if cause.op == "column":
        return _infinite(cause.value, value(cause), batch, row)
    cells = {node.value: value(node) for node in cause.walk() if node.op == "column"}
    inputs = " and ".join(f"column {name!r} is {number:.15g}" for name, number in cells.items())
    advice = "A logarithm needs positive values; log1p allows 0. " if cause.op.startswith("log") else ""
    return DataError(
        f"{cause.text} has no finite value in {batch.locate(row)}{f', where {inputs}' if inputs else ''}. "
        f"{advice}Correct the row, leave it out, or change the formula."
    )
