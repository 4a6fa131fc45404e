"""CSV, TSV and other delimited text.

Small files are read by the csv module, which starts at once and knows the line of every row. A large
file goes to polars block by block, and only the blocks that polars cannot vouch for go to the csv module.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import TYPE_CHECKING

from truefit.errors import DataError
from truefit.sources.blocks import ALMOST, Block, TextFile, split_block
from truefit.sources.cells import RawColumn
from truefit.sources.dialect import BLANKS, OpenQuote, find_delimiter, split_rows
from truefit.sources.forks import polars_works
from truefit.sources.grid import Grid, GridTable
from truefit.sources.layout import HEAD_ROWS, find_header, headings_of, is_filled, is_value
from truefit.sources.options import ReadOptions
from truefit.sources.table import Chunk, Wanted

if TYPE_CHECKING:
    from truefit.sources.quick import Parsed, QuickParser

SMALL_BYTES = 1 << 20
BLOCK_BYTES = 8 << 20
_BLOCK_ROWS = 400_000
_LONGEST_QUOTE = 10 << 20
_SAMPLED_ROWS = 1_000
_EDGE_BYTES, _EDGE_ROWS = 1 << 14, 20


class DelimitedText(GridTable):
    def __init__(self, path: str, origin: str, options: ReadOptions) -> None:
        self.paths, self.origin = [path], origin
        self._file = TextFile(path, origin, options.encoding)
        with closing(self._file.blocks(SMALL_BYTES)) as blocks:
            block, done = next(blocks, (b"", 1.0))
        text = block.decode()
        self.in_memory = done == 1
        self._delimiter = options.delimiter or find_delimiter(text.replace("\r\n", "\n"))
        self.delimiter = self._delimiter or ","
        filled = (entry for entry in split_rows(text, self._delimiter, 1, origin) if entry[1])
        head: list[tuple[int, list[str]]] = []
        with suppress(*() if self.in_memory else (OpenQuote,)):  # the next block may close it
            head += filled if self.in_memory else islice(filled, _SAMPLED_ROWS)
        while head and head[0][1] == [""]:
            del head[0]
        if not head:
            raise DataError(f"{origin} is empty. It needs a row of names, then rows of data.")
        top = [entry for entry in head[:HEAD_ROWS] if entry[1] != [""]]
        self._header_line, header = top[find_header([row for _, row in top], [line for line, _ in top])]
        body = [entry for entry in head if entry[0] > self._header_line]
        headings = headings_of(header)
        # A delimiter may end the header, or every row, or both.
        lengths = Counter(len(row) for _, row in body[:HEAD_ROWS])
        usual = lengths.most_common(1)[0][0] if body else len(headings)
        if (
            self._delimiter == BLANKS
            and list(lengths) == [len(headings) + 1]
            and f'\n"{body[0][1][0]}" ' in text
        ):
            headings.insert(0, "")  # R leaves out the heading of its quoted row names
        if self._delimiter == BLANKS and headings[0] == "#" and len(headings) == usual + 1:
            del headings[0]  # as numpy.savetxt writes a header
        while len(headings) > usual and not headings[-1]:
            headings.pop()
        self._named = len(headings)
        padded = usual > len(headings) and 2 * lengths[usual] > lengths.total() > 1
        self.width = usual if padded else len(headings)
        self._row_bytes = len(block) // (block.count(b"\n") + 1)
        super().__init__(headings, self._grid(body, done), options)

    def _grid(self, rows: list[tuple[int, list[str]]], done: float) -> Grid:
        for line, row in rows:
            if len(row) != self.width or (self.width > self._named and "".join(row[self._named :]).strip()):
                raise self._ragged(line, row)
        return Grid([row for _, row in rows], [line for line, _ in rows], self._named, done)

    def _ragged(self, line: int, row: list[str]) -> DataError:
        shown = (self._delimiter or ",").join(row)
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
        for chunk in () if self.in_memory else self.chunks([(place, "label")]):
            yield chunk.column(place)

    def chunks(self, wanted: Wanted, originals: bool = False) -> Iterator[Chunk]:
        if self.in_memory:
            yield self.head
            return
        if not polars_works():
            parser = None
            blocks: Iterator[tuple[Block, Parsed | None]] = ((block, None) for block in self._blocks())
        else:
            from truefit.sources.quick import QuickParser

            as_text = {place for place, kind in wanted if kind != "number"}
            numbers = {place: self.converter(place) for place, _ in wanted if place not in as_text}
            parser = QuickParser(
                self._delimiter, self.width, self._named, as_text, numbers, self._label_places()
            )
            blocks = parser.parse_ahead(self._blocks())
        line, unfinished = 1, b""
        for whole, result in blocks:
            for block, parsed in [(whole, result)] if result else _smaller(whole, parser):
                if parsed and not unfinished:
                    yield parsed.chunk(line, block.done)
                    line += parsed.lines
                    continue
                text, unfinished = unfinished + block.text, b""
                try:
                    rows = list(split_rows(text.decode(), self._delimiter, line, self.origin))
                except OpenQuote:
                    if block.done == 1 or len(text) > _LONGEST_QUOTE:
                        raise
                    unfinished = text  # an inch sign made a line break in a cell look like the end of a row
                    continue
                yield self._grid([row for row in rows if row[1] and row[0] > self._header_line], block.done)
                line += len(text.splitlines())

    def _label_places(self) -> set[int]:
        """Where a subtotal would have its label: in the first column, or in one of words."""
        starts = (filter(is_filled, cells[:_EDGE_ROWS]) for cells in self.head.cells)
        return {0, *(place for place, cells in enumerate(starts) if not all(map(is_value, cells)))}

    def _blocks(self) -> Iterator[Block]:
        """Both ends are set apart for the csv module, since the header and any total stand there."""
        edge = max(_EDGE_BYTES, _EDGE_ROWS * self._row_bytes)
        size = max(SMALL_BYTES, min(BLOCK_BYTES, _BLOCK_ROWS * self._row_bytes))
        for number, (text, done) in enumerate(self._file.blocks(size)):
            start, end = 0, len(text)
            if number == 0:
                for part in split_block(text, edge):
                    start += len(part)
                    if len(text[:start].splitlines()) > self._header_line:
                        break
            if done == 1:
                end = start + len(next(split_block(text[start:], max(0, end - start - edge)), b""))
            if start:
                yield Block(text[:start], 0.0 if start < len(text) else done, by_hand=True)
            if start < end:
                yield Block(text[start:end], min(done, ALMOST) if end < len(text) else done)
            if end < len(text):
                yield Block(text[end:], done, by_hand=True)


def _smaller(block: Block, parser: "QuickParser | None") -> Iterator[tuple[Block, "Parsed | None"]]:
    """A block that polars left, in parts: most may be regular, and Python's cells take much memory."""
    texts = list(split_block(block.text, SMALL_BYTES))
    for number, text in enumerate(texts, 1):
        part = Block(text, block.done if number == len(texts) else min(block.done, ALMOST), block.by_hand)
        yield part, parser.parse(part) if parser and len(texts) > 1 else None
