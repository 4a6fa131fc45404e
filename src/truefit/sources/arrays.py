"""Sources made of bare arrays: a matrix with its response, and arrays set beside a table."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from truefit.core.addresses import is_readable
from truefit.errors import DataError, suggest
from truefit.formula.batch import Batch, Field, Kind, Labels, MatrixColumns
from truefit.sources.opening import open_source
from truefit.sources.source import Source

_CONVERTED_CELLS = 1 << 21  # a matrix that needs converting is converted this many cells at a time


def is_sparse(x: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


@lru_cache(maxsize=16)
def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


def as_array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    try:
        return np.asarray(values)
    except ValueError:
        raise DataError(f"The rows of {what} must all have the same length.") from None


class Extras:
    """Arrays with a value for each row of some other source, such as weights."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays = arrays
        for name, values in arrays.items():
            shape = values.shape if hasattr(values, "shape") else as_array(values, name).shape
            if len(shape) != 1 and tuple(shape[1:]) != (1,):
                raise DataError(f"{name} must have one value for each row, not the shape {tuple(shape)}.")

    def check_length(self, rows: int, complete: bool = True) -> None:
        for name, values in self.arrays.items():
            if len(values) < rows or (complete and len(values) > rows):
                raise DataError(
                    f"The lengths differ: {name} has {len(values):,} values, but the data have "
                    f"{'' if complete else 'at least '}{rows:,} rows."
                )

    def columns(self, fields: Sequence[Field]) -> dict[Field, np.ndarray | Labels]:
        found: dict[Field, np.ndarray | Labels] = {}
        for name, kind in fields:
            values = self.arrays.get(name)
            if type(values) is np.ndarray and values.dtype.kind in "fiub" and kind == "number":
                found[name, kind] = values if values.ndim == 1 else values[:, 0]
            elif values is not None:
                values = as_array(values, name)[:, 0] if len(getattr(values, "shape", ())) == 2 else values
                found |= next(open_source({name: values}).batches([(name, kind)])).columns
        return found


def _cut(columns: Mapping[Field, np.ndarray | Labels], rows: slice) -> dict[Field, np.ndarray | Labels]:
    return {
        field: replace(values, codes=values.codes[rows]) if isinstance(values, Labels) else values[rows]
        for field, values in columns.items()
    }


class MatrixSource(Source):
    """A numeric matrix, dense or sparse, read in place."""

    def __init__(
        self, x: Any, names: tuple[str, ...], extras: Mapping[str, Any], keep_sparse: bool = True
    ) -> None:
        dense = isinstance(x, np.ndarray)
        self.sparse = keep_sparse and not dense
        if not dense:
            x = x.tocsr()
            if not x.has_canonical_format:
                x = x.copy()
                x.sum_duplicates()
        self.x, self.columns, self.extras = x, names, Extras(extras)
        self.extras.check_length(x.shape[0])
        self.names = (*names, *extras)
        self.in_memory = self.sparse or math.prod(x.shape) <= _CONVERTED_CELLS or (dense and is_readable(x))

    def resolve(self, name: str) -> str:
        if name not in self.names:
            raise DataError(f"There is no column {name!r}. {suggest(name, self.names)}")
        return name

    def kind(self, name: str) -> Kind:
        return "number"

    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        rest = self.extras.columns([field for field in fields if field[0] in self.extras.arrays])
        if self.in_memory:
            return iter([self._batch(self.x, rest, 0)])
        step = max(_CONVERTED_CELLS // self.x.shape[1], 1)
        runs = (slice(start, start + step) for start in range(0, self.x.shape[0], step))
        return (self._batch(self.x[rows], _cut(rest, rows), rows.start) for rows in runs)

    def _batch(self, x: Any, rest: Mapping[Field, np.ndarray | Labels], start: int) -> Batch:
        x = x if self.sparse or isinstance(x, np.ndarray) else x.toarray()
        return Batch(MatrixColumns(x, self.columns, rest), x.shape[0], partial(np.add, start))


class Extended(Source):
    """A table with some arrays beside it."""

    def __init__(self, table: Source, arrays: Mapping[str, Any]) -> None:
        self.table, self.extras = table, Extras(arrays)
        self.names = (*table.names, *arrays)
        self.in_memory, self.rereadable, self.is_pandas = table.in_memory, table.rereadable, table.is_pandas

    def resolve(self, name: str) -> str:
        return name if name in self.extras.arrays else self.table.resolve(name)

    def kind(self, name: str) -> Kind:
        return "number" if name in self.extras.arrays else self.table.kind(name)

    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        beside, start = self.extras.columns(fields), 0
        for batch in self.table.batches([field for field in fields if field not in beside]):
            self.extras.check_length(start + batch.size, self.in_memory)
            yield replace(batch, columns={**batch.columns, **_cut(beside, slice(start, start + batch.size))})
            start += batch.size
        self.extras.check_length(start)


def open_matrix(
    x: Any, extras: Mapping[str, Any], names: tuple[str, ...] | None = None, keep_sparse: bool = True
) -> tuple[Source, tuple[str, ...]]:
    """`x`, a matrix or a table, with `extras` beside it; and the names of its columns.

    A matrix's columns are `names`, by default x0, x1, ..., or x for a single 1-D column.
    """
    if isinstance(x, Mapping) or hasattr(x, "columns") or getattr(getattr(x, "dtype", 0), "names", None):
        table = open_source(x)
        return Extended(table, extras), tuple(table.names)
    if not is_sparse(x):
        x = as_array(x, "X")
    if x.ndim < 2 and (names is None or len(names) == 1):
        x, names = x.reshape(-1, 1), names or ("x",)
    if x.ndim != 2 or (names is not None and x.shape[1] != len(names)):
        wanted = "a column for each predictor" if names is None else f"{len(names):,} columns"
        raise DataError(f"X must have a row for each observation and {wanted}, not the shape {x.shape}.")
    if names and len(set(names)) < len(names):
        raise DataError("Each column of X needs a name of its own.")
    names = names or default_names(x.shape[1])
    if x.dtype.kind not in "fiub":
        if is_sparse(x):
            raise DataError(f"X must hold real numbers, not {x.dtype}.")
        return Extended(open_source(dict(zip(names, x.T, strict=True))), extras), names
    return MatrixSource(x, names, extras, keep_sparse), names
