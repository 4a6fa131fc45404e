"""Parquet files and polars' lazy frames: typed columns that are read only when wanted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl

from truefit.errors import DataError
from truefit.sources.cells import RawColumn
from truefit.sources.chain import Chain
from truefit.sources.memory import MemoryTable
from truefit.sources.options import ReadOptions
from truefit.sources.source import Source
from truefit.sources.table import Chunk, Table, Wanted

BATCH_ROWS = 500_000
BATCH_CELLS = 4_000_000
PART_ROWS = 2_000_000
_SAMPLED_ROWS = 10_000


class LazyTable(Table):
    def __init__(self, query: pl.LazyFrame, options: ReadOptions) -> None:
        self._query = query
        with self._reading():
            self._schema = query.collect_schema()
        super().__init__(self._schema.names(), options)
        self._samples: dict[int, RawColumn] = {}
        self._rows: range | None = None  # if known without running the query

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            what = f"{self.origin}, which may be truncated or damaged" if self.origin else "the lazy frame"
            raise DataError(f"Cannot read {what}: {str(error).partition(chr(10))[0]}") from None

    def _raw(self, frame: pl.DataFrame, place: int) -> RawColumn:
        table = MemoryTable(frame.columns, frame.height, frame.to_series, self.options)
        return table.sample(frame.get_column_index(self.headings[place]))

    def sample(self, place: int) -> RawColumn:
        if place not in self._samples:
            name = self.headings[place]
            frame = pl.DataFrame(schema={name: self._schema[name]})
            if self._schema[name] in (pl.String, pl.Object, pl.Boolean):  # other types tell their kind
                with self._reading():
                    frame = self._query.select(pl.nth(place)).head(_SAMPLED_ROWS).collect()
            self._samples[place] = self._raw(frame, place)
        return self._samples[place]

    def later_samples(self, place: int) -> Iterator[RawColumn]:
        if self._schema[self.headings[place]] == pl.String:
            for chunk in self.chunks([(place, "label")]):
                yield chunk.column(place)

    def _frames(self, places: list[int], size: int) -> Iterator[pl.DataFrame]:
        return self._query.select(pl.nth(places)).collect_batches(chunk_size=size)

    def chunks(self, wanted: Wanted, originals: bool = False) -> Iterator[Chunk]:
        places = sorted({place for place, _ in wanted}) or [0]
        if originals:
            places = list(range(len(self.headings)))
        start = first = self._rows.start if self._rows else 0
        with self._reading():
            for frame in self._frames(places, max(1, min(BATCH_ROWS, BATCH_CELLS // len(places)))):
                yield self._chunk(frame, start)
                start += frame.height
        if start == first:
            yield self._chunk(pl.DataFrame(schema=self._schema), start)

    def _chunk(self, frame: pl.DataFrame, start: int) -> Chunk:
        done = (start + frame.height - self._rows.start) / len(self._rows) if self._rows else None
        return Chunk(
            frame.height, partial(self._raw, frame), lambda rows: rows + start, frame.get_columns, done
        )


class Parquet(LazyTable):
    def __init__(self, path: str, origin: str, options: ReadOptions, rows: range | None = None) -> None:
        self.paths, self.origin = [path], origin
        with self._reading():
            query = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            count = query.select(pl.len()).collect().item()
        super().__init__(query, options)
        self._rows = self._span = rows or range(count)
        self.in_memory = len(self._span) <= BATCH_ROWS and len(self._span) * len(self.headings) <= BATCH_CELLS
        if self.in_memory and rows is None:
            with self._reading():
                self._query = query.collect().lazy()

    def _frames(self, places: list[int], size: int) -> Iterator[pl.DataFrame]:
        # Slices, because polars' own streaming reads ahead without bound when the consumer is slower.
        query = self._query.select(pl.nth(places))
        for start in self._span[::size]:
            yield query.slice(start, min(size, self._span.stop - start)).collect()

    def parts(self) -> Sequence[Source]:
        spans = [self._span[start : start + PART_ROWS] for start in range(0, len(self._span) or 1, PART_ROWS)]
        reopen = partial(Parquet, self.paths[0], self.origin, self.options)
        return [Chain([partial(reopen, span)], self.paths) for span in spans]
