"""Reading a block of delimited text with polars, where that is sure to give what the csv module would.

Polars pads short rows, ignores long ones when it reads only some columns, and takes both 1.5 and 1,5
when told of decimal commas. So each block is checked, and left to the csv module at the least doubt.
"""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from truefit.sources.blocks import Block, count_byte
from truefit.sources.cells import Cells, RawColumn
from truefit.sources.convert import BadCell, Converter
from truefit.sources.dialect import BLANKS
from truefit.sources.frames import from_polars
from truefit.sources.table import Chunk
from truefit.sources.totals import TOTAL_STEMS, is_summary_label

_AHEAD = 2
_TOTALS_TRIED = 20
_QUOTE, _NEWLINE = b'"\n'


@dataclass
class Parsed:
    rows: int
    lines: int
    offsets: np.ndarray | None  # the line of each row in the block, if some cell has a line break in it
    columns: dict[int, RawColumn]
    originals: Callable[[], list[pl.Series]]
    total_labels: dict[int, dict[int, str]]

    def chunk(self, line: int, done: float) -> Chunk:
        """The rows, given the line that they start on."""
        row_numbers = partial(np.add, line) if self.offsets is None else (line + self.offsets).take
        return Chunk(
            self.rows, self.columns.__getitem__, row_numbers, self.originals, done, self.total_labels
        )


class QuickParser:
    def __init__(
        self,
        delimiter: str | None,
        width: int,
        named: int,
        texts: Collection[int],
        numbers: Mapping[int, Converter],
        searched: Collection[int],
    ) -> None:
        """`numbers` are the columns that are wanted as numbers only, and `texts` the other wanted ones.
        Those in `searched` are read too, as they may hold the label of a total."""
        self._delimiter, self._width, self._named = delimiter or "\x1f", width, named
        self._places = sorted({*texts, *numbers, *searched, *range(named, width), width - 1})
        self._texts, self._numbers = texts, numbers
        marks = [converter.plain_mark for converter in numbers.values()]
        self._comma = marks.count(",") > marks.count(".") and delimiter != ","
        # Columns drop out of this set when they turn out to hold more than bare numbers.
        self._bare = {place for place, mark in zip(numbers, marks, strict=True) if mark == ".,"[self._comma]}
        self._empty_row = re.compile(rb"\n[%s\" \r]*(?:\n|\Z)" % re.escape(self._delimiter.encode()))

    def parse_ahead(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, Parsed | None]]:
        """Each block parsed, in order. The next two are under way meanwhile, which keeps all cores busy."""
        with ThreadPoolExecutor(min(_AHEAD, pl.thread_pool_size())) as pool:
            queue: deque[Future[tuple[Block, Parsed | None]]] = deque()
            for block in blocks:
                queue.append(pool.submit(lambda block: (block, self.parse(block)), block))
                if len(queue) > _AHEAD:
                    yield queue.popleft().result()
            while queue:
                yield queue.popleft().result()

    def parse(self, block: Block) -> Parsed | None:
        if block.by_hand:
            return None
        text, quoted = block.text, b'"' in block.text
        if self._delimiter == BLANKS:
            if quoted:
                return None
            text = b"".join([b" ".join(line.split()) + b"\n" for line in text.splitlines()])
        bare = set() if self._comma and b"." in text else self._bare
        frame = self._read(text, bare)
        if frame is None and bare and (frame := self._read(text, set())) is not None:
            self._bare = {place for place in bare if self._is_bare(frame[str(place)])}
        if frame is None or not self._is_regular(text, frame, quoted):
            return None
        try:
            columns: dict[int, RawColumn] = {
                place: self._column(frame[str(place)], place) for place in self._numbers
            }
        except BadCell:
            return None
        columns |= {place: from_polars(frame[str(place)]) for place in self._texts}
        offsets, lines = _line_offsets(text, frame.height) if quoted else (None, frame.height)
        originals = partial(self._originals, text)
        return Parsed(frame.height, lines, offsets, columns, originals, _total_labels(frame))

    def _originals(self, block: bytes) -> list[pl.Series]:
        return self._frame(block, set(), range(self._named)).get_columns()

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

    def _read(self, block: bytes, bare: set[int]) -> pl.DataFrame | None:
        try:
            return self._frame(block, bare, self._places)
        except pl.exceptions.PolarsError:
            return None

    def _is_regular(self, block: bytes, frame: pl.DataFrame, quoted: bool) -> bool:
        """Whether every row has as many cells as the header, and none is empty."""
        if quoted and (self._delimiter + ' "').encode() in block:
            return False  # polars does not see a quote that follows a space
        if any(frame[str(place)].null_count() < frame.height for place in range(self._named, self._width)):
            return False
        if all(map(_has_gaps, frame)) and self._empty_row.search(b"\n" + block.removesuffix(b"\n")):
            return False
        # With a last cell in every row none is short, and polars refuses long ones if it reads every column.
        if not frame[str(self._width - 1)].has_nulls():
            if frame.width == self._width:
                return True
            if not quoted:
                return count_byte(block, self._delimiter.encode()) == frame.height * (self._width - 1)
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


def _total_labels(frame: pl.DataFrame) -> dict[int, dict[int, str]]:
    """The first few labels of totals in each column of text, by row."""
    labels = {}
    for found in frame.select(pl.col(pl.String).str.join("\n").str.contains(TOTAL_STEMS)):
        if found.item():
            column = frame[found.name]
            rows = column.str.contains(TOTAL_STEMS).arg_true().head(_TOTALS_TRIED)
            cells = zip(rows, column.gather(rows), strict=True)
            labels[int(found.name)] = {row: cell for row, cell in cells if is_summary_label(cell)}
    return labels


def _has_gaps(column: pl.Series) -> bool:
    return column.has_nulls() or (column.dtype == pl.String and column.is_in(["", " "]).any())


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


def _line_offsets(block: bytes, rows: int) -> tuple[np.ndarray | None, int]:
    lines = count_byte(block, b"\n")
    if lines + (not block.endswith(b"\n")) == rows:
        return None, rows
    letters = np.frombuffer(block, np.uint8)
    ends = np.searchsorted(np.flatnonzero(letters == _NEWLINE), _unquoted(letters, _NEWLINE, quoted=True))
    return np.concatenate([[0], ends + 1]), lines
