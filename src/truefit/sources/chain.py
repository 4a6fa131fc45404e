"""Several tables read as one, with their columns matched by name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from truefit.errors import DataError
from truefit.formula.batch import Field, Kind
from truefit.sources.cells import Cells
from truefit.sources.compact_dates import CompactDates
from truefit.sources.memory import MemoryTable
from truefit.sources.percentages import check_scale, largest
from truefit.sources.source import Source
from truefit.sources.table import Piece, Reader, Table

Opener = Callable[[], Table]
_MOST_HELD = 16


class Chain(Reader):
    """Tables that are opened one at a time, so that only the first stays in memory."""

    def __init__(self, openers: Sequence[Opener], paths: Sequence[str] = ()) -> None:
        self._openers, self.paths = openers, paths
        self._kinds: dict[str, Kind] = {}

    @cached_property
    def first(self) -> Table:
        return self._openers[0]()

    @cached_property
    def names(self) -> Sequence[str]:  # type: ignore[override]
        """Looked up late, so that a part opens its file on the worker."""
        return self.first.names

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self._openers, self.paths)

    def known_tables(self) -> Iterator[Table]:
        yield self.first
        for opener in self._openers[1:]:
            yield opener()

    def _tables(self) -> Iterator[Table]:
        return self.known_tables()

    def resolve(self, name: str) -> str:
        return self.first.resolve(name)

    def kind(self, name: str) -> Kind:
        """According to the first table that has a value in the column."""
        if name not in self._kinds:
            telling = (table for table in self.known_tables() if _has_values(table, name))
            table = next(telling, self.first)
            kind = table.kind(name)
            are_months = kind == "number" and table.untyped and _are_months(chain([table], telling), name)
            self._kinds[name] = "time" if are_months else kind
        return self._kinds[name]

    def pieces(self, fields: Sequence[Field], originals: bool = False) -> Iterator[Piece]:
        rows = 0
        for number, table in enumerate(self._tables()):
            if isinstance(table, MemoryTable):
                table.first_row = rows
            for name in (name for name, kind in fields if kind == "number" and number and self.paths):
                for one, other in ((table, self.first), (self.first, table)):
                    check_scale(one, name, partial(largest, other, name), other.origin)
            for piece in table.pieces(fields, originals):
                rows += piece.batch.size
                known = self.rereadable and piece.done is not None
                yield replace(
                    piece, done=(number + (piece.done or 0)) / len(self._openers) if known else None
                )

    def parts(self) -> Sequence[Source]:
        if not self.paths:
            return [self]
        return [part for table in self.known_tables() for part in table.parts()]


def _are_months(tables: Iterator[Table], name: str) -> bool:
    """Whether the files together show numbers like 202401 to be months, as one file a month cannot."""
    pooled = CompactDates()
    for table in tables:
        pooled.update(table.converter(table.place(name)).evidence.compact)
        if not pooled.in_doubt:
            break
    return pooled.are_dates


def _has_values(table: Table, name: str) -> bool:
    place = table.place(name)
    column = table.sample(place)
    if isinstance(column, Cells):
        return column.categorical or bool(table.converter(place).evidence.cells)
    return not (isinstance(column, np.ndarray) and np.all(column != column))


class Stream(Chain):
    """Tables from an iterator, which gives each of them once."""

    rereadable = False

    def __init__(self, tables: Iterator[Table]) -> None:
        first = next(tables, None)
        if first is None:
            raise DataError("The iterator gave no tables. If it has been read before, make a new one.")
        super().__init__([partial(same, first)])
        self._rest: Iterator[Table] | None = tables

    def kind(self, name: str) -> Kind:
        """Holds back a few more tables, if need be, to find a value in the column."""
        while len(self._openers) < _MOST_HELD and not any(_has_values(t, name) for t in self.known_tables()):
            if self._rest is None or (table := next(self._rest, None)) is None:
                break
            self._openers = [*self._openers, partial(same, table)]
        return super().kind(name)

    def _tables(self) -> Iterator[Table]:
        if self._rest is None:
            raise DataError(
                "These data come from an iterator, which can be read only once, and it has been read. "
                "Pass a list of the tables, or the paths of their files."
            )
        rest, self._rest = self._rest, None
        return chain(self.known_tables(), rest)


def same(table: Table) -> Table:
    """The opener of a table that is already open."""
    return table
