"""What all tables share: finding columns by name, typing them, and naming the cell at fault."""

import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from truefit.errors import DataError, listing, suggest
from truefit.formula.batch import Batch, Field, Kind, Labels
from truefit.sources.cells import Cells, RawColumn
from truefit.sources.convert import BadCell, Converter, Notation, StrayCell
from truefit.sources.evidence import Evidence, Marks
from truefit.sources.numerals import unit_of_measure
from truefit.sources.options import Progress, ReadOptions
from truefit.sources.source import Source
from truefit.sources.typed import convert_array, kind_of_array

if TYPE_CHECKING:
    import polars as pl

# A column's place among the headings, and the kind that it is wanted in.
Wanted = Sequence[tuple[int, Kind]]


@dataclass
class Chunk:
    """Consecutive rows, not yet typed."""

    size: int
    column: Callable[[int], RawColumn]
    row_numbers: Callable[[np.ndarray], np.ndarray]
    originals: Callable[[], list["pl.Series"]]  # every column as it stands in the input
    done: float | None = 1.0  # the fraction of the table that ends with these rows
    # By column and row, some labels like "North total", if the cells themselves are not at hand.
    total_labels: Mapping[int, Mapping[int, str]] = field(default_factory=dict)


@dataclass
class Piece:
    """A batch, with the rows and the table that it came from."""

    batch: Batch
    chunk: Chunk
    table: "Table"
    done: float | None


class Reader(Source):
    """A source that can also give its rows as they stand."""

    progress: Progress | None = None
    paths: Sequence[str] = ()  # the files that it reads

    @abstractmethod
    def pieces(self, fields: Sequence[Field], originals: bool = False) -> Iterator[Piece]: ...

    @abstractmethod
    def known_tables(self) -> Iterator["Table"]:
        """The tables that can be looked at without using up the source."""

    def tracked_pieces(self, fields: Sequence[Field], originals: bool = False) -> Iterator[Piece]:
        rows = 0
        for piece in self.pieces(fields, originals):
            rows += piece.batch.size
            if self.progress:
                self.progress(piece.done, rows)
            yield piece

    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        return (piece.batch for piece in self.tracked_pieces(fields))


def fold(name: str) -> str:
    """A name without the differences that a reader would not notice."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _point() -> Marks:
    return ".", None


class Table(Reader):
    """One file or frame."""

    origin = ""
    untyped = False  # text and workbooks, which leave the types of their columns to the reader
    delimiter: str | None = None  # of a text file
    formats_percentages = False  # some cell may show 0.12 as 12%

    def __init__(self, headings: Sequence[str], options: ReadOptions) -> None:
        self.headings = headings  # one for each column; they may repeat or be empty
        self.options = options
        self.usual_marks: Callable[[], Marks] = _point
        self._places = {name: place for place, name in enumerate(headings)}
        self._places.pop("", None)
        self.names = list(self._places)
        self._converters: dict[int, Converter] = {}

    @abstractmethod
    def chunks(self, wanted: Wanted, originals: bool = False) -> Iterator[Chunk]:
        """Every row in order, in at least one chunk. Without `originals`, only `wanted` need be read."""

    @abstractmethod
    def sample(self, place: int) -> RawColumn:
        """The start of a column, or all of it."""

    def later_samples(self, place: int) -> Iterator[RawColumn]:
        """The rest of a column, for when its start leaves a doubt."""
        return iter(())

    def known_tables(self) -> Iterator["Table"]:
        yield self

    def place(self, name: str) -> int:
        place = self._places.get(name)
        if place is not None and len(self._places) == len(self.headings):
            return place
        name = str(name)
        places = [place for place, heading in enumerate(self.headings) if heading == name != ""]
        places = places or [
            place for place, other in enumerate(self.headings) if fold(other) == fold(name) != ""
        ]
        where = self.origin or "the data"
        if not places:
            hint = suggest(name, self.names) if self.names else "It has no named columns."
            raise DataError(f"There is no column {name!r} in {where}. {hint}")
        if len(places) > 1:
            numbers = listing(str(place + 1) for place in places)
            raise DataError(f"Duplicate name: columns {numbers} of {where} are called {name!r}. Rename them.")
        return places[0]

    def resolve(self, name: str) -> str:
        return self.headings[self.place(name)]

    def kind(self, name: str) -> Kind:
        place = self.place(name)
        column = self.sample(place)
        if not isinstance(column, Cells):
            return kind_of_array(column)
        return "label" if column.categorical else self.converter(place).kind

    def converter(self, place: int) -> Converter:
        if place not in self._converters:
            evidence = Evidence()
            evidence.study(self.sample(place))
            later = self.later_samples(place)
            while self._in_doubt(evidence) and (cells := next(later, None)) is not None:
                evidence.study(cells)
            notation = Notation(self.untyped, self.options.decimal, self.options.dayfirst, self.usual_marks)
            self._converters[place] = Converter(evidence, notation)
        return self._converters[place]

    def _in_doubt(self, evidence: Evidence) -> bool:
        if not evidence.in_doubt:
            return False
        if evidence.compact.in_doubt:
            return self.untyped
        if evidence.kind == "time":
            return self.options.dayfirst is None
        if evidence.kind == "number" and evidence.cells:
            return not self.options.decimal and not set(evidence.doubtful_marks) <= set(self.usual_marks())
        return not evidence.cells

    def pieces(self, fields: Sequence[Field], originals: bool = False) -> Iterator[Piece]:
        wanted = [(self.place(name), kind) for name, kind in fields]
        for chunk in self.chunks(wanted, originals):
            columns: dict[Field, np.ndarray | Labels] = {}
            batch = Batch(columns, chunk.size, chunk.row_numbers, self.origin)
            for key, (place, kind) in zip(fields, wanted, strict=True):
                try:
                    columns[key] = self.typed(chunk.column(place), place, kind)
                except BadCell as error:
                    raise DataError(self._complaint(error, batch, place, kind)) from None
            yield Piece(batch, chunk, self, chunk.done)

    def typed(self, column: RawColumn, place: int, kind: Kind) -> np.ndarray | Labels:
        typed = column if isinstance(column, Cells) else convert_array(column, kind)
        return self.converter(place).convert(typed, kind) if isinstance(typed, Cells) else typed

    def _complaint(self, error: BadCell, batch: Batch, place: int, kind: Kind) -> str:
        name = self.headings[place]
        value = str(error.value)
        shown = value if len(value) <= 60 else value[:60] + "..."
        complaint = f"Column {name!r}, {batch.locate(error.position)}: {shown!r} {error}."
        if not isinstance(error, StrayCell):
            return complaint
        row = int(batch.row_numbers(np.array([error.position]))[0])
        if advice := self.advice_on_row(row, value):
            return f"{complaint} {advice}"
        if self.converter(place).kind != kind:
            wanted = "dates" if kind == "time" else "numbers"
            return f"{complaint} The model needs {wanted} here. Check the column and its format."
        term = name if name.isidentifier() else f"`{name}`"
        advice = "Correct it, or leave it empty if it is missing."
        if kind == "number" and (unit := unit_of_measure(value.strip())):
            advice = f"If {unit!r} is a unit, leave it out of the cells, and use one unit throughout."
        return f"{complaint} {advice} If the column holds categories, write C({term}) in the formula."

    def advice_on_row(self, row: int, value: str) -> str | None:
        """What to do about stray text, if its whole row looks out of place."""
        return None
