"""Columns as polars series, for writing them out as they came in."""

from contextlib import suppress
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.sources.dates import as_datetime
from truefit.sources.evidence import is_absent
from truefit.sources.frames import library_of

if TYPE_CHECKING:
    import polars as pl


def series_of(column: Any) -> "pl.Series":
    """Any column, with NaN as null. Cells of mixed types stay objects."""
    import polars as pl

    library = library_of(column)
    if library in ("polars", "pyarrow") or (type(column) is np.ndarray and column.dtype.kind in "fiubU"):
        series = pl.Series(column)
    elif isinstance(column, np.ndarray) and column.dtype.kind in "mM":
        series = pl.Series(column.astype(f"{column.dtype.kind}8[us]"))
    else:
        series = _series_of_objects(column.tolist() if hasattr(column, "tolist") else column)
    return series.fill_nan(None) if series.dtype.is_float() else series


def _series_of_objects(items: Any) -> "pl.Series":
    import polars as pl

    items = [
        None if is_absent(item) else item.item() if isinstance(item, np.generic) else item for item in items
    ]
    types = set(map(type, items)) - {type(None)}
    if types == {date, datetime}:
        return pl.Series([item and as_datetime(item) for item in items])
    if types == {int, float}:
        return pl.Series(items, dtype=pl.Float64)
    if len(types) <= 1:
        with suppress(OverflowError, TypeError, pl.exceptions.PolarsError):
            return pl.Series(items)
    return pl.Series(items, dtype=pl.Object)
