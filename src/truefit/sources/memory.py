"""Tables that are already in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.errors import DataError
from truefit.sources.cells import RawColumn
from truefit.sources.forks import usable_polars
from truefit.sources.frames import library_of, raw_column
from truefit.sources.options import ReadOptions
from truefit.sources.originals import series_of
from truefit.sources.table import Chunk, Table, Wanted

if TYPE_CHECKING:
    import polars as pl


class MemoryTable(Table):
    """Columns of equal length, each fetched and looked at only when it is wanted."""

    in_memory = True

    def __init__(
        self, names: Sequence[Any], size: int, fetch: Callable[[int], Any], options: ReadOptions
    ) -> None:
        super().__init__(list(map(str, names)), options)
        self.size, self._fetch = size, fetch
        self.first_row = 0  # among all the tables of a list
        self._columns: dict[int, RawColumn] = {}

    def sample(self, place: int) -> RawColumn:
        if place not in self._columns:
            try:
                self._columns[place] = raw_column(self._fetch(place))
            except TypeError:
                raise DataError(
                    f"Column {self.headings[place]!r} must hold one real number, text or date in each row, "
                    "not lists, records or complex numbers. Give each part a column of its own."
                ) from None
        return self._columns[place]

    def chunks(self, wanted: Wanted, originals: bool = False) -> Iterator[Chunk]:
        yield Chunk(self.size, self.sample, self._row_numbers, self._originals)

    def _row_numbers(self, positions: np.ndarray) -> np.ndarray:
        return positions + self.first_row

    def _originals(self) -> list["pl.Series"]:
        return [series_of(self._fetch(place)) for place in range(len(self.headings))]


def open_in_memory(data: Any, options: ReadOptions) -> MemoryTable | None:
    """`data` as a table, or None if it is not one."""
    if isinstance(data, Mapping):
        return _of_columns(data, options)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _of_columns({name: data[name] for name in data.dtype.names}, options)
    if isinstance(data, list | tuple) and data and all(map(_is_row, data)):
        names = dict.fromkeys(name for row in data for name in row)
        return _of_columns({name: [row.get(name) for row in data] for name in names}, options)
    library = library_of(data)
    if library == "pandas" and hasattr(data, "columns"):
        # Building a Series for each column would take longer than a small fit does.
        table = MemoryTable(data.columns.tolist(), len(data), data._get_column_array, options)
        table.is_pandas = True
        return table
    if library == "pandas" and hasattr(data, "to_dict") and data.index.inferred_type == "string":
        return _of_columns(data.to_dict(), options)  # a row of a frame
    if library == "polars" and hasattr(data, "to_series"):
        return MemoryTable(data.columns, data.height, data.to_series, options)
    if library == "pyarrow" and hasattr(data, "column_names"):
        return MemoryTable(data.column_names, data.num_rows, data.column, options)
    if library == "" and hasattr(data, "__arrow_c_stream__"):
        return open_in_memory(usable_polars("Reading an Arrow stream").DataFrame(data), options)
    return None


def _is_single(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _is_row(item: Any) -> bool:
    return isinstance(item, Mapping) and all(map(_is_single, item.values()))


def _of_columns(data: Mapping[Any, Any], options: ReadOptions) -> MemoryTable:
    """A single value stands for every row."""
    names, columns = list(data), list(data.values())
    lengths = {name: len(column) for name, column in data.items() if not _is_single(column)}
    size = next(iter(lengths.values()), 1)
    if len(set(lengths.values())) > 1:
        other = next(name for name, length in lengths.items() if length != size)
        raise DataError(
            f"Columns must have the same length, but {next(iter(lengths))!r} has {size:,} values "
            f"and {other!r} has {lengths[other]:,}."
        )

    return MemoryTable(names, size, partial(_full_column, columns, size), options)


def _full_column(columns: Sequence[Any], size: int, place: int) -> Any:
    column = columns[place]
    if _is_single(column):
        if isinstance(column, Iterator):
            raise TypeError
        return [column[()] if isinstance(column, np.ndarray) else column] * size
    if isinstance(column, Mapping):  # as DataFrame.to_dict gives
        return list(column.values())
    return column[:, 0] if isinstance(column, np.ndarray) and column.shape == (size, 1) else column
