"""From whatever a user passes as data to a source."""

import itertools
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from truefit.errors import DataError
from truefit.sources.chain import Chain, Stream, same
from truefit.sources.files import locate
from truefit.sources.forks import usable_polars
from truefit.sources.frames import library_of
from truefit.sources.memory import open_in_memory
from truefit.sources.options import Progress, ReadOptions
from truefit.sources.source import Source
from truefit.sources.table import Reader, Table

_DEFAULTS = ReadOptions()
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


def open_source(
    data: Any,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dayfirst: bool | None = None,
    delimiter: str | None = None,
    progress: Progress | None = None,
) -> Source:
    """Open a path, a table in memory, or a list or iterator of them. See docs/files.md."""
    if isinstance(data, Source):
        return data
    options = _DEFAULTS
    if not (sheet is decimal is encoding is dayfirst is delimiter is None):
        options = ReadOptions(
            sheet, decimal, encoding, dayfirst, _NAMED_DELIMITERS.get(str(delimiter), delimiter)
        )
    source = _open_table(data, options) or _open_several(data, options)
    source.progress = progress
    return source


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _open_table(data: Any, options: ReadOptions) -> Table | None:
    if table := open_in_memory(data, options):
        return table
    if _is_path(data):
        return locate(os.fsdecode(data), options)[1]()
    if library_of(data) == "polars" and hasattr(data, "collect_batches"):
        usable_polars("Reading a lazy frame")
        from truefit.sources.columnar import LazyTable

        return LazyTable(data, options)
    return None


def _open_several(data: Any, options: ReadOptions) -> Reader:
    def open_item(item: Any) -> Table:
        if table := _open_table(item, options):
            return table
        raise _not_a_table(f"a {type(data).__name__} of {type(item).__name__}")

    chain: Chain
    if isinstance(data, list | tuple):
        if not data:
            raise DataError("The list of tables or files is empty.")
        if all(map(_is_path, data)):
            paths, openers = zip(*(locate(os.fsdecode(item), options) for item in data), strict=True)
            return openers[0]() if len(data) == 1 else Chain(openers, paths)
        chain = Chain([partial(same, open_item(item)) for item in data])
    elif (isinstance(data, Iterator) or hasattr(data, "read_next_batch")) and not hasattr(data, "readline"):
        items = iter(data)
        first = list(itertools.islice(items, 1))
        if first and _is_path(first[0]):  # as Path.glob gives; files can be read again
            return _open_several([*first, *items], options)
        chain = Stream(map(open_item, itertools.chain(first, items)))
    else:
        raise _not_a_table(f"a {type(data).__name__}")
    chain.is_pandas = chain.first.is_pandas
    return chain


def _not_a_table(what: str) -> DataError:
    return DataError(
        f"Cannot use {what} as data. Pass the path of a file, a pandas, polars or Arrow table, a dict of "
        "columns, or a list or iterator of these. For arrays without column names, use fit_xy."
    )
