"""CSV, TSV and other delimited text.

Small files are read by the csv module, which starts at once and knows the line of every row. A large
file goes to polars block by block, and only the blocks that polars cannot vouch for go to the csv module.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from truefit.errors import DataError
from truefit.sources.blocks import TextFile, split_block
from truefit.sources.cells import RawColumn
from truefit.sources.dialect import BLANKS, find_delimiter, split_rows
from truefit.sources.forks import polars_works
from truefit.sources.grid import Grid, GridTable
from truefit.sources.layout import HEAD_ROWS, find_header, headings_of
from truefit.sources.options import ReadOptions
from truefit.sources.table import Chunk, Wanted

SMALL_BYTES = 1 << 20
BLOCK_BYTES = 16 << 20
_BLOCK_ROWS = 400_000
_SAMPLED_ROWS = 1_000
_TAIL_BYTES = 1 << 14


class DelimitedText(GridTable):
    def __init__(self, path: str, origin: str, options: ReadOptions) -> None:
        self.paths, self.origin = [path], origin
        self._file = TextFile(path, origin, options.encoding)
        with closing(self._file.blocks(SMALL_BYTES)) as blocks:
            block, done = next(blocks, (b"", 1.0))
        text = block.decode()
        self.in_memory = done == 1
        self._delimiter = options.delimiter or find_delimiter(text.replace("\r", "\n"))
        self.delimiter = self._delimiter or ","
        # Where commas are decimal marks, people delimit with semicolons or tabs.
        self.usual_mark = None if self._delimiter in (";", "\t") else "."
        filled = (entry for entry in split_rows(text, self._delimiter, 1, origin) if entry[1])
        head = list(filled if self.in_memory else islice(filled, _SAMPLED_ROWS))
        while head and head[0][1] == [""]:
            del head[0]
        if not head:
            raise DataError(f"{origin} is empty. It needs a row of names, then rows of data.")
        top = [entry for entry in head[:HEAD_ROWS] if entry[1] != [""]]
        self._header_line, header = top[find_header([row for _, row in top], [line for line, _ in top])]
        body = [entry for entry in head if entry[0] > self._header_line]
        self._first_line = body[0][0] if body else self._header_line + 1
        headings = headings_of(header)
        # A delimiter may end the header, or every row, or both.
        lengths = Counter(len(row) for _, row in body[:HEAD_ROWS])
        usual = lengths.most_common(1)[0][0] if body else len(headings)
        if self._delimiter == BLANKS and list(lengths) == [len(headings) + 1]:
            headings.insert(0, "")  # R leaves out the heading of its row names
        while len(headings) > usual and not headings[-1]:
            headings.pop()
        self._named = len(headings)
        padded = usual > len(headings) and 2 * lengths[usual] > lengths.total() > 1
        self.width = usual if padded else len(headings)
        self._block_bytes = min(BLOCK_BYTES, _BLOCK_ROWS * len(block) // (block.count(b"\n") + 1))
        super().__init__(headings, self._grid(body, done), options)

    def _grid(self, rows: list[tuple[int, list[str]]], done: float) -> Grid:
        for line, row in rows:
            if len(row) != self.width or (self.width > self._named and "".join(row[self._named :]).strip()):
                raise self._ragged(line, row)
        return Grid([row for _, row in rows], [line for line, _ in rows], self._named, done)

    def _ragged(self, line: int, row: list[str]) -> DataError:
        shown = self.delimiter.join(row)
        cause = (
            "The row may be truncated, or be a note. Complete it or delete it."
            if len(row) < self.width
            else f"Put quotes around any value with {self.delimiter!r} in it, or give the right delimiter "
            "with --delimiter (delimiter= in Python)."
        )
        expected = (
            f"the rows around it have {self.width}"
            if len(row) == self._named
            else (f"the header in row {self._header_line} has {self._named}")
        )
        found = "is 1 cell" if len(row) == 1 else f"are {len(row)} cells"
        return DataError(
            f"There {found} in row {line} of {self.origin}, but {expected}: {shown[:80]!r}. {cause}"
        )

    def later_samples(self, place: int) -> Iterator[RawColumn]:
        if not self.in_memory:
            for chunk in self.chunks([(place, "label")]):
                yield chunk.column(place)

    def chunks(self, wanted: Wanted, originals: bool = False) -> Iterator[Chunk]:
        if self.in_memory:
            yield self.head
            return
        quick = None
        if polars_works() and self._delimiter != BLANKS:
            from truefit.sources.quick import QuickParser

            numbers = {place for place, kind in wanted if kind == "number"}
            numbers -= {place for place, kind in wanted if kind != "number"}
            converters = {place: self.converter(place) for place in numbers}
            quick = QuickParser(
                self._delimiter, self.width, self._named, [place for place, _ in wanted], converters
            )
        line = 1

        def read(block: bytes, done: float, careful: bool) -> Iterator[Chunk]:
            nonlocal line
            if quick and not careful and (parsed := quick.parse(block, line, done)):
                chunk, line = parsed
                yield chunk
            elif len(block) > 2 * SMALL_BYTES and len(parts := list(split_block(block, SMALL_BYTES))) > 1:
                for part in parts:
                    yield from read(part, done, careful)
            else:
                rows = split_rows(block.decode(), self._delimiter, line, self.origin)
                grid = self._grid(
                    [entry for entry in rows if entry[1] and entry[0] >= self._first_line], done
                )
                line += len(block.splitlines())
                yield grid

        for block, done in self._file.blocks(self._block_bytes, lambda: line):
            # The csv module reads both ends, where the header and any total stand.
            if line == 1:
                head = b""
                parts = split_block(block, _TAIL_BYTES)
                while len(head.splitlines()) < self._first_line and (part := next(parts, b"")):
                    head += part
                block = block[len(head) :]
                yield from read(head, done if not block else 0.0, careful=True)
            tail = b""
            if done == 1:
                body = next(split_block(block, max(0, len(block) - _TAIL_BYTES)), b"")
                block, tail = body, block[len(body) :]
            if block:
                yield from read(block, min(done, 0.999) if tail else done, careful=not tail and done == 1)
            if tail:
                yield from read(tail, done, careful=True)
