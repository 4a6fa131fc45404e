"""Reading a block of delimited text with polars, where that is sure to give what the csv module would.

Polars pads short rows, ignores long ones when it reads only some columns, and takes both 1.5 and 1,5
when told of decimal commas. So each block is checked, and left to the csv module at the least doubt.
"""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from truefit.sources.blocks import count_byte
from truefit.sources.cells import Cells, RawColumn
from truefit.sources.convert import BadCell, Converter
from truefit.sources.frames import from_polars
from truefit.sources.table import Chunk

_QUOTE, _NEWLINE = b'"\n'


class QuickParser:
    def __init__(
        self,
        delimiter: str | None,
        width: int,
        named: int,
        wanted: Sequence[int],
        numbers: Mapping[int, Converter],
    ) -> None:
        """`numbers` has the converters of the columns that are wanted as numbers only."""
        self._delimiter, self._width, self._named = delimiter or "\x1f", width, named
        self._places = sorted({*wanted, *range(named, width), width - 1})
        self._numbers = numbers
        marks = [converter.plain_mark for converter in numbers.values()]
        self._comma = marks.count(",") > marks.count(".") and delimiter != ","
        # Columns drop out of this set when they turn out to hold more than bare numbers.
        self._bare = {place for place, mark in zip(numbers, marks, strict=True) if mark == ".,"[self._comma]}
        self._empty_row = re.compile(rb"\n[%s\" \r]*(?:\n|\Z)" % re.escape(self._delimiter.encode()))

    def parse(self, block: bytes, line: int, done: float) -> tuple[Chunk, int] | None:
        """The rows of a block that starts on `line`, and the number of the line after them."""
        bare = set() if self._comma and b"." in block else self._bare
        frame = self._read(block, bare, self._places)
        if frame is None and bare:
            frame = self._read(block, set(), self._places)
            if frame is not None:
                self._bare = {place for place in bare if self._is_bare(frame[str(place)])}
        if frame is None or not self._is_regular(block, frame):
            return None
        try:
            columns = {
                place: self._column(frame[str(place)], place)
                for place in self._places
                if place < self._named and place in self._numbers
            }
        except BadCell:
            return None
        row_numbers, lines = _line_numbers(block, line, frame.height)

        def column(place: int) -> RawColumn:
            return columns[place] if place in columns else from_polars(frame[str(place)])

        def originals() -> list[pl.Series]:
            return self._frame(block, set(), range(self._named)).get_columns()

        return Chunk(frame.height, column, row_numbers, originals, done), line + lines

    def _frame(self, block: bytes, bare: set[int], places: Sequence[int]) -> pl.DataFrame:
        schema = {str(place): pl.Float64 if place in bare else pl.String for place in range(self._width)}
        return pl.read_csv(
            block,
            has_header=False,
            separator=self._delimiter,
            schema=schema,
            columns=None if len(places) == self._width else list(places),
            decimal_comma=self._comma,
        )

    def _read(self, block: bytes, bare: set[int], places: Sequence[int]) -> pl.DataFrame | None:
        try:
            return self._frame(block, bare, places)
        except pl.exceptions.PolarsError:
            return None

    def _is_regular(self, block: bytes, frame: pl.DataFrame) -> bool:
        """Whether every row has as many cells as the header, and none is empty."""
        quoted = b'"' in block
        if quoted and b' "' in block and (self._delimiter + ' "').encode() in block:
            return False  # polars does not see a quote that follows a space
        if any(frame[str(place)].null_count() < frame.height for place in range(self._named, self._width)):
            return False
        # With a last cell in every row none is short, and polars refuses long ones if it reads every column.
        if not frame[str(self._width - 1)].has_nulls():
            if frame.width == self._width:
                return True
            if not quoted:
                return count_byte(block, self._delimiter.encode()) == frame.height * (self._width - 1)
        elif all(column.has_nulls() for column in frame) and self._empty_row.search(
            b"\n" + block.rstrip(b"\n")
        ):
            return False
        letters = np.frombuffer(block, np.uint8)
        delimiters, ends = (
            _unquoted(letters, ord(self._delimiter), quoted),
            _unquoted(letters, _NEWLINE, quoted),
        )
        return len(delimiters) == frame.height * (self._width - 1) and np.array_equal(
            np.searchsorted(delimiters, ends), np.arange(1, len(ends) + 1) * (self._width - 1)
        )

    def _is_bare(self, text: pl.Series) -> bool:
        return _bare_numbers(text, ".,"[self._comma]).null_count() == text.null_count()

    def _column(self, series: pl.Series, place: int) -> np.ndarray:
        """Bare numbers are converted by polars, and each distinct other cell by the converter."""
        if series.dtype == pl.Float64:
            return series.to_numpy()
        converter = self._numbers[place]
        if converter.unit == "%" or converter.evidence.is_boolean:
            bare = pl.repeat(None, len(series), dtype=pl.Float64, eager=True)
        else:
            bare = _bare_numbers(series, converter.plain_mark)
        values = bare.to_numpy(writable=True)
        others = (bare.is_null() & series.is_not_null()).arg_true()
        if len(others):
            cells = from_polars(series.gather(others))
            assert isinstance(cells, Cells)
            values[others.to_numpy()] = converter.convert(cells, "number")
        return values


def _bare_numbers(text: pl.Series, mark: str | None) -> pl.Series:
    """The cells that are digits with no other mark than `mark`; null for the rest."""
    cell = pl.first()
    if mark != ".":
        doubtful = (
            cell.str.contains(".", literal=True) if mark else cell.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
        )
        cell = pl.when(~doubtful).then(cell.str.replace(",", ".", literal=True) if mark else cell)
    return text.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()


def _unquoted(letters: np.ndarray, letter: int, quoted: bool) -> np.ndarray:
    """The positions of `letter` outside quotes."""
    positions = np.flatnonzero(letters == letter)
    return positions[~np.logical_xor.accumulate(letters == _QUOTE)[positions]] if quoted else positions


def _line_numbers(block: bytes, line: int, rows: int) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """The line of each row, and the count of lines, which is greater if a cell has a line break in it."""
    lines = count_byte(block, b"\n") if b'"' in block else rows
    if lines <= rows:
        return lambda positions: positions + line, rows
    letters = np.frombuffer(block, np.uint8)
    ends = np.searchsorted(np.flatnonzero(letters == _NEWLINE), _unquoted(letters, _NEWLINE, quoted=True))
    return (line + np.concatenate([[0], ends + 1])).take, lines
