"""The scan on Dask: each partition gives a state, and neighbours merge in a tree. No row moves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from truefit.engine.scan import Merge, RemoteSource, State, Step, fold
from truefit.errors import DataError, MissingExtraError, OptionError
from truefit.formula.batch import Batch, Field, Kind
from truefit.sources import Source, open_source
from truefit.sources.arrays import open_matrix

try:
    import dask
except ImportError:
    raise MissingExtraError.of("Fitting on a cluster", "dask") from None

_PARTITION_STRIDE = 1 << 40  # positions only have to rise, so partitions need not be counted first
_CONNECT_SECONDS = 10
# A partition's data, as Dask objects, and the function that opens them on a worker.
Partition = tuple[Callable[..., Source], Sequence[Any]]


class Cluster(RemoteSource):
    """`outline` has the columns' names, and the kinds of those in `typed`, or of all if that is None."""

    def __init__(
        self, partitions: Sequence[Partition], outline: Source, typed: set[str] | None, scheduler: Any = None
    ) -> None:
        self.partitions, self.outline, self.typed, self.scheduler = partitions, outline, typed, scheduler
        self.names, self.is_pandas = outline.names, outline.is_pandas

    def resolve(self, name: str) -> str:
        return self.outline.resolve(name)

    def kind(self, name: str) -> Kind:
        if self.typed is None or self.resolve(name) in self.typed:
            return self.outline.kind(name)
        return self._first_result(partial(_kind, name)) or "number"

    def batches(self, fields: Sequence[Field]) -> Iterator[Batch]:
        raise OptionError(
            "This needs the rows on this machine, but they are on the cluster. Name weights and clusters by "
            "column, use a solver that works on moments, or pass the data without Dask."
        )

    def fold(self, fields: Sequence[Field], step: Step[State], merge: Merge[State]) -> State | None:
        states = [self._task(k, partial(_fold, fields, step, merge)) for k in range(len(self.partitions))]
        join = dask.delayed(partial(_merge_present, merge))
        while len(states) > 1:
            pairs = [states[at : at + 2] for at in range(0, len(states), 2)]
            states = [join(*pair) if len(pair) == 2 else pair[0] for pair in pairs]
        return self._compute(states[0]) if states else None

    def first(self, fields: Sequence[Field], step: Step[State | None]) -> State | None:
        return self._first_result(partial(_first, fields, step))

    def _first_result(self, work: Callable[[Source, int], State | None]) -> State | None:
        results = (self._compute(self._task(index, work)) for index in range(len(self.partitions)))
        return next((result for result in results if result is not None), None)

    def _task(self, index: int, work: Callable[[Source, int], Any]) -> Any:
        opener, data = self.partitions[index]
        return dask.delayed(partial(_on_partition, work, opener, index))(*data)

    def _compute(self, task: Any) -> Any:
        with _connected(self.scheduler) as client:
            return task.compute(scheduler=client)


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    """A client for an address; anything else, such as a client or None for Dask's default, as it is."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ImportError:
        raise MissingExtraError.of("Fitting on a cluster", "dask") from None
    except (OSError, ValueError) as error:
        raise OptionError(
            f"Cannot reach a Dask scheduler at {scheduler!r} ({error}). Check that it is running there."
        ) from None
    with client:
        yield client


def _on_partition(work: Callable[[Source, int], Any], opener: Any, index: int, *data: Any) -> Any:
    return work(opener(*data), index)


def _located(source: Source, fields: Sequence[Field], index: int) -> Iterator[Batch]:
    return (replace(each, origin=each.origin or f"partition {index}") for each in source.batches(fields))


def _fold(fields: Sequence[Field], step: Step[State], merge: Merge[State], source: Source, index: int) -> Any:
    return fold(_located(source, fields, index), step, merge, index * _PARTITION_STRIDE)


def _first(fields: Sequence[Field], step: Step[State | None], source: Source, index: int) -> State | None:
    results = (step(batch, index * _PARTITION_STRIDE) for batch in _located(source, fields, index))
    return next((result for result in results if result is not None), None)


def _kind(name: str, source: Source, _index: int) -> Kind | None:
    """What a column holds, or None if this partition has no value to tell by."""
    if (kind := source.kind(name)) != "number":
        return kind
    values = next(source.batches([(name, kind)])).columns[name, kind]
    return None if np.isnan(np.asarray(values)).all() else kind


def _merge_present(merge: Merge[State], a: State | None, b: State | None) -> State | None:
    return b if a is None else a if b is None else merge(a, b)


def _pieces(collection: Any) -> list[Any]:
    if hasattr(collection, "chunks") and collection.ndim > 1:
        collection = collection.rechunk({1: -1})
    return list(
        np.ravel(collection.to_delayed()) if hasattr(collection, "chunks") else collection.to_delayed()
    )


def _numeric_columns(frame: Any) -> set[str]:
    return {str(name) for name, dtype in frame.dtypes.items() if dtype.kind in "fiu"}


def open_on_cluster(data: Any, scheduler: Any, options: Mapping[str, Any]) -> Source:
    """A Dask DataFrame, or files that the workers can read."""
    if not dask.is_dask_collection(data):
        outline = open_source(data, **options)
        if not outline.rereadable:
            raise OptionError("An iterator cannot be sent to a cluster. Pass paths or a Dask DataFrame.")
        return Cluster(
            [(partial(open_source, part), ()) for part in outline.parts()], outline, None, scheduler
        )
    if not hasattr(data, "columns"):
        raise DataError("A formula needs named columns: pass a Dask DataFrame, or use fit_xy for an array.")
    opener = partial(open_source, **{**options, "progress": None})
    partitions = [(opener, [piece]) for piece in _pieces(data)]
    return Cluster(partitions, open_source(data._meta), _numeric_columns(data), scheduler)


def _open_matrix_piece(names: tuple[str, ...], extras: Sequence[str], x: Any, *values: Any) -> Source:
    return open_matrix(x, dict(zip(extras, values, strict=True)), names, keep_sparse=False)[0]


def _aligned(values: Any, x: Any, name: str) -> list[Any]:
    """The pieces of `values` that go with those of `x`."""
    sizes = x.chunks[0] if hasattr(x, "chunks") else (np.nan,) * x.npartitions
    local = not dask.is_dask_collection(values)
    if not np.isnan(sum(sizes)) and (local or (hasattr(values, "chunks") and not np.isnan(values.shape[0]))):
        if len(values) != sum(sizes):
            raise DataError(f"The lengths differ: {name} has {len(values):,} values, X {sum(sizes):,} rows.")
        from dask.array import asarray

        return _pieces(asarray(np.asarray(values) if local else values).rechunk({0: sizes}))
    if local or len(pieces := _pieces(values)) != len(sizes):
        raise DataError(f"{name} must be a Dask collection that is partitioned like X.")
    return pieces


def open_matrix_on_cluster(
    x: Any, extras: Mapping[str, Any], names: tuple[str, ...] | None
) -> tuple[Source, tuple[str, ...]]:
    """A Dask array or DataFrame, with arrays beside it."""
    is_frame = hasattr(x, "columns")
    empty = x._meta if is_frame else np.empty((0, *x.shape[1:]), x.dtype)
    outline, names = open_matrix(empty, dict.fromkeys(extras, np.empty(0)), names)
    opener = partial(_open_matrix_piece, names, list(extras))
    pieces = zip(_pieces(x), *(_aligned(values, x, name) for name, values in extras.items()), strict=True)
    numeric = _numeric_columns(x) if is_frame else None
    return Cluster([(opener, piece) for piece in pieces], outline, numeric), names
