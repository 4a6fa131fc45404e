"""Writing results: a table of its own, or new columns beside the rows that they were computed from."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.errors import DataError, OptionError, listing
from truefit.formula.batch import Batch, Field
from truefit.sources.forks import usable_polars
from truefit.sources.originals import series_of
from truefit.sources.source import Source
from truefit.sources.table import Reader, Table, fold

if TYPE_CHECKING:
    from polars import DataFrame

Destination = str | os.PathLike[str] | None


def write_table(columns: Mapping[str, Sequence[Any] | np.ndarray], destination: Destination) -> None:
    """Write columns to a .csv, .tsv, .xlsx or .parquet file, or as CSV to standard output if None."""
    pl = usable_polars("Writing a table")
    from truefit.sources.writers import Style, write_frames

    frame = pl.DataFrame({name: series_of(column) for name, column in columns.items()})
    write_frames([frame], destination, Style())


def refuse_overwriting(source: Source, destination: Destination) -> None:
    """Refuse a `destination` that is one of the files of `source`, under any name."""
    if destination is None or not os.path.exists(target := os.path.expanduser(destination)):
        return
    if isinstance(source, Reader) and any(os.path.samefile(path, target) for path in source.paths):
        raise OptionError(f"Writing {os.fspath(destination)} would overwrite the input. Choose another name.")


def write_with_columns(
    source: Source,
    fields: Sequence[Field],
    compute: Callable[[Batch], Mapping[str, np.ndarray]],
    destination: Destination,
) -> int:
    """Write every row of `source` with the columns that `compute` makes of `fields`. Returns the row count.

    A new column whose name is taken gets a number, as in `prediction_2`.
    """
    if not isinstance(source, Reader):
        raise DataError("Only the rows of files and tables can be written out with new columns.")
    refuse_overwriting(source, destination)
    pl = usable_polars("Writing a table")
    from truefit.sources.writers import Style, write_frames

    names: dict[str, str] = {}
    styles = set()
    for table in source.known_tables():
        names |= {key: name for key, name in _column_names(table).items() if key not in names}
        is_text = table.delimiter is not None
        comma = is_text and (table.options.decimal or table.usual_marks()[0]) == ","
        styles.add(Style(is_text, comma or table.delimiter == ";", comma))
    style = styles.pop() if len(styles) == 1 else Style()
    rows = 0

    def frames() -> Iterator["DataFrame"]:
        nonlocal rows
        for piece in source.tracked_pieces(fields, originals=True):
            own = dict(zip(_column_names(piece.table), piece.chunk.originals(), strict=True))
            if late := own.keys() - names.keys():
                raise DataError(f"A later table adds {listing(map(repr, late))}. Give all the same columns.")
            absent = pl.repeat(None, piece.batch.size, eager=True)
            computed = compute(piece.batch)
            columns = [*(own.get(key, absent) for key in names), *map(series_of, computed.values())]
            rows += piece.batch.size
            yield pl.DataFrame(dict(zip(_distinct([*names.values(), *computed]), columns, strict=True)))

    write_frames(frames(), destination, style)
    return rows


def _column_names(table: Table) -> dict[str, str]:
    """A name for each column, under the key by which it is matched with those of other tables."""
    names = _distinct(heading or f"column_{place + 1}" for place, heading in enumerate(table.headings))
    return dict(zip(_distinct(map(fold, names)), names, strict=True))


def _distinct(names: Iterable[str]) -> list[str]:
    """Later uses of a name are numbered, without taking a name that is in use."""
    every = list(names)
    reserved = set(every)
    chosen: dict[str, None] = {}
    for name in every:
        candidate, number = name, 1
        while candidate in chosen or (number > 1 and candidate in reserved):
            number += 1
            candidate = f"{name}_{number}"
        chosen[candidate] = None
    return list(chosen)
