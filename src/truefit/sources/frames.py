"""The columns of numpy, pandas, polars and Arrow as raw columns, without a copy where they are numbers.

A library is imported here only when one of its own objects is at hand.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.sources.cells import FEW_ROWS, Cells, RawColumn, cells_of, cells_of_array, group_keys, with_gaps
from truefit.sources.forks import polars_works

if TYPE_CHECKING:
    import polars as pl


def library_of(thing: object) -> str:
    """The package that defines `thing`'s class, or the class that it extends."""
    for ancestor in type(thing).__mro__:
        library = ancestor.__module__.partition(".")[0]
        if library in ("pandas", "polars", "pyarrow"):
            return library
    return ""


def raw_column(column: Any) -> RawColumn:
    """Any 1-D column. Raises TypeError if its cells are not single real values."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column)
    if isinstance(column, list | tuple | range):
        return _from_list(column)
    match library_of(column):
        case "pandas":
            return _from_pandas(getattr(column, "array", column))
        case "polars":
            return from_polars(column)
        case "pyarrow":
            return _from_arrow(column)
    return _from_numpy(np.asarray(column))


def _from_numpy(array: np.ndarray) -> RawColumn:
    stored = array.dtype.kind
    if array.ndim != 1 or stored in "cV":
        raise TypeError
    if type(array) is not np.ndarray:
        if hasattr(array, "mask") and np.any(array.mask):
            if stored in "fiub":
                return with_gaps(np.asarray(array), array.mask)
            return cells_of(array.tolist())
        array = np.asarray(array)
    if stored in "fiubmM":
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    return cells_of_array(array)


def _from_list(items: Any) -> RawColumn:
    types = set(map(type, items))
    if types <= {float, int} or types <= {float, type(None)} or types == {bool}:
        with suppress(OverflowError):
            array = np.array(items, np.float64 if float in types else None)
            if array.dtype.kind != "O":
                return array
    return cells_of(items)


def _from_pandas(array: Any) -> RawColumn:
    import pandas as pd

    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return Cells(array.codes, array.categories.tolist(), categorical=True, ordered=True)
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(array.__arrow_array__())
    if isinstance(dtype, pd.PeriodDtype):
        return np.asarray(array.to_timestamp())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return np.asarray(array.tz_convert(None))
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):  # nullable
        if not array.isna().any():
            return array.to_numpy(dtype.numpy_dtype)
        return with_gaps(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    return _from_numpy(np.asarray(array))


def _from_arrow(column: Any) -> RawColumn:
    import pyarrow as pa

    stored = column.type
    is_dictionary = pa.types.is_dictionary(stored)
    if is_dictionary or pa.types.is_string(stored) or pa.types.is_large_string(stored):
        coded = column if is_dictionary else column.dictionary_encode()
        if isinstance(coded, pa.ChunkedArray):
            coded = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
        codes = coded.indices.cast(pa.int32()).fill_null(-1) if coded.null_count else coded.indices
        ordered = is_dictionary and stored.ordered
        return Cells(
            np.asarray(codes).astype(np.int32, copy=False),
            coded.dictionary.to_pylist(),
            is_dictionary,
            ordered,
        )
    if column.null_count and pa.types.is_integer(stored):
        return with_gaps(np.asarray(column.fill_null(0)), np.asarray(column.is_null()))
    return _from_numpy(np.asarray(column))


def from_polars(series: "pl.Series") -> RawColumn:
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.Enum):
        codes = series.to_physical().to_numpy()
        codes = np.nan_to_num(codes, nan=-1) if series.has_nulls() else codes
        return Cells(codes.astype(np.int32), dtype.categories.to_list(), categorical=True, ordered=True)
    if not polars_works() and not (dtype.is_numeric() and series.n_chunks() == 1 and not series.has_nulls()):
        # Listing the cells is the one way to them that needs no threads.
        return cells_of(series.to_list())._replace(categorical=dtype == pl.Categorical)
    if dtype.is_float():
        return series.to_numpy()
    if dtype.is_nested():
        raise TypeError
    if dtype.is_integer() or dtype == pl.Boolean:
        if dtype in (pl.Int128, pl.UInt128):
            return cells_of(series.to_list())
        if series.has_nulls():
            return with_gaps(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
        return series.to_numpy()
    if dtype.is_decimal():
        return series.cast(pl.Float64).to_numpy()
    if dtype.is_temporal() and dtype != pl.Time:
        return series.to_numpy()
    cells = None
    if len(series) >= FEW_ROWS and dtype in (pl.String, pl.Categorical):
        cells = group_keys(series.to_physical().hash().to_numpy(), lambda rows: series.gather(rows).to_list())
        if not cells and 2 * series.to_physical().approx_n_unique() > len(series):  # type: ignore[operator]
            cells = Cells(np.arange(len(series)), series.to_list())  # too few repeat to look for them
    return (cells or cells_of(series.to_list()))._replace(categorical=dtype == pl.Categorical)
