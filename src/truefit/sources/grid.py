"""What text files and sheets share: rows of untyped cells under a header, and perhaps a total."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.errors import DataError
from truefit.formula.batch import Field
from truefit.sources.cells import RawColumn, cells_of
from truefit.sources.chain import Chain
from truefit.sources.convert import whole_as_int
from truefit.sources.evidence import usual_marks
from truefit.sources.layout import Row, is_value
from truefit.sources.options import ReadOptions
from truefit.sources.originals import series_of
from truefit.sources.source import Source
from truefit.sources.table import Chunk, Piece, Table, Wanted
from truefit.sources.totals import Totals, is_summary_label

if TYPE_CHECKING:
    import polars as pl


class Grid(Chunk):
    """Rows of equal length, whose cells are Python objects. An empty cell is ""."""

    def __init__(self, rows: Sequence[Row], numbers: Sequence[int], width: int, done: float = 1.0) -> None:
        cells = self.cells = list(zip(*rows, strict=False))[:width] or [()] * width
        column = cache(lambda place: cells_of(cells[place]))
        super().__init__(
            len(rows), column, np.array(numbers, np.int64).take, partial(_originals, cells), done
        )


def _originals(columns: Sequence[Row]) -> list["pl.Series"]:
    return [series_of([None if cell == "" else whole_as_int(cell) for cell in cells]) for cells in columns]


def _summary_row(chunk: Chunk, numbers: dict[int, np.ndarray], totals: Totals) -> tuple[int, int, Any] | None:
    """The position, column and label of a total or average row."""
    if isinstance(chunk, Grid) and (found := totals.find(chunk.cells, numbers, chunk.done == 1)):
        return *found, chunk.cells[found[1]][found[0]]
    for place, labels in chunk.total_labels.items():
        if (row := totals.find_total(labels, numbers)) is not None:
            return row, place, labels[row]
    return None


class GridTable(Table):
    """A table that people may have laid out by hand."""

    untyped = True

    def __init__(self, headings: Sequence[str], head: Grid, options: ReadOptions) -> None:
        super().__init__(headings, options)
        # Where the comma is the decimal mark, people delimit with semicolons or tabs.
        implied = None if self.delimiter in (None, ";", "\t") else "."
        self.usual_marks = cache(lambda: usual_marks(map(head.column, range(len(headings))), implied))
        self.head = head  # its first rows, or all of them if it is in memory

    def sample(self, place: int) -> RawColumn:
        return self.head.column(place)

    def chunks(self, wanted: Wanted, originals: bool = False) -> Iterator[Chunk]:
        yield self.head

    def parts(self) -> Sequence[Source]:
        reopen: Callable[..., Table] = type(self)
        return [Chain([partial(reopen, self.paths[0], self.origin, self.options)], self.paths)]

    def pieces(self, fields: Sequence[Field], originals: bool = False) -> Iterator[Piece]:
        totals = Totals()
        for piece in super().pieces(fields, originals):
            numbers: dict[int, Any] = {
                self.place(name): column
                for (name, kind), column in piece.batch.columns.items()
                if kind == "number"
            }
            with np.errstate(all="ignore"):
                if found := _summary_row(piece.chunk, numbers, totals):
                    row, place, cell = found
                    name = self.headings[place] or place + 1
                    raise DataError(
                        f"Column {name!r}, {piece.batch.locate(row)}: {str(cell)!r} is "
                        "part of a total or average row, which would count as an observation. Delete the row."
                    )
                totals.add(numbers)
            yield piece

    def advice_on_row(self, row: int, value: str) -> str | None:
        if is_summary_label(value):
            return "If this is a total or average row, delete it."
        if value.strip() in self.headings:
            return "If this is a repeated header, delete the row."
        if self.head.size > 1 and row == self.head.row_numbers(np.array([0]))[0]:
            first = (cells[0] for cells in self.head.cells)
            if not any(map(is_value, first)):
                return "If this is a row of units or a second header, delete it."
        return None
