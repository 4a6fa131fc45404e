"""Dealing the rows into folds, one batch at a time."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from operator import add, or_

import numpy as np

from truefit.core.kernels.compiled import kernel
from truefit.engine.dataset import Dataset
from truefit.engine.scan import RemoteSource
from truefit.errors import DataError, OptionError
from truefit.formula.batch import Batch, Field, Labels
from truefit.formula.encoding import design_for
from truefit.formula.levels import spelling
from truefit.formula.spec import Spec
from truefit.solvers.memory import check_memory
from truefit.solvers.penalised.wide import rows_in_use
from truefit.solvers.selection.options import CrossValidation


@kernel
def _deal(first: int, count: int, folds: int, seed: int) -> np.ndarray:
    """The fold of rows first, first + 1, ...: each run of `folds` rows is dealt out in a random order.

    The order depends only on the seed and the run (SplitMix64), so batches may be cut anywhere.
    """
    start = first // folds
    runs = (first + count) // folds + 1 - start
    dealt = np.zeros(runs * folds, np.int64)
    for run in range(runs):
        state = np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + np.uint64((start + run) * folds)
        for k in range(1, folds):
            z = (state + np.uint64(k)) * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            other = np.int64((z >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32))
            dealt[run * folds + k] = dealt[run * folds + other]
            dealt[run * folds + other] = k
    return dealt[first - start * folds :][:count]


@kernel
def _sort_by_fold(labels: np.ndarray, folds: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of their fold, and where each fold ends."""
    cursors, rows = np.zeros(folds + 1, np.int64), np.empty(len(labels), np.int64)
    for label in labels:
        cursors[label + 1] += 1
    for fold in range(folds):
        cursors[fold + 1] += cursors[fold]
    for row in range(len(labels)):
        rows[cursors[labels[row]]] = row
        cursors[labels[row]] += 1
    return rows, cursors[:folds]


def _in_use(spec: Spec, batch: Batch) -> np.ndarray:
    return rows_in_use(batch, design_for(batch, spec))


@dataclass
class Dealer:
    """A `Splitter`."""

    spec: Spec
    parts: int

    @property
    def extra(self) -> Sequence[Field]:
        """Columns that it reads beyond the model's."""
        return ()

    def labels(self, batch: Batch, position: int) -> np.ndarray:
        """The part of each row; any part for a row that is left out."""
        raise NotImplementedError

    def __call__(self, batch: Batch, position: int) -> list[np.ndarray]:
        # Each fold keeps the cross-products of its own rows, and those of its training rows.
        columns = design_for(batch, self.spec).basis.size
        check_memory(2 * self.parts, columns, f"{self.parts:,} folds", "use fewer folds")
        rows, ends = _sort_by_fold(self.labels(batch, position), self.parts)
        return np.split(rows, ends[:-1])


@dataclass
class Shuffled(Dealer):
    seed: int
    # Count only the rows in use, so that the others are as if deleted.
    skips: bool = False
    # The rows in use before the batch at each position. Without these, skipping needs the batches in order.
    firsts: dict[int, int] = field(default_factory=dict)
    _dealt: int = 0

    def deal(self, first: int, count: int) -> np.ndarray:
        return _deal(first, count, self.parts, self.seed % (1 << 63))

    def labels(self, batch: Batch, position: int) -> np.ndarray:
        if not self.skips:
            return self.deal(position, batch.size)
        used = np.flatnonzero(_in_use(self.spec, batch))
        first = self.firsts.get(position, self._dealt if position else 0)
        labels, self._dealt = np.zeros(batch.size, np.int64), first + len(used)
        labels[used] = self.deal(first, len(used))
        return labels


@dataclass
class Ordered(Dealer):
    """Equal runs of the rows in use, the first taking the remainder, as in scikit-learn's TimeSeriesSplit."""

    counts: dict[int, int]  # the rows in use in the batch at each position

    def labels(self, batch: Batch, position: int) -> np.ndarray:
        later = sum(count for at, count in self.counts.items() if at >= position)
        from_end = later - np.cumsum(_in_use(self.spec, batch))
        size = max(sum(self.counts.values()) // self.parts, 1)
        return np.maximum(self.parts - 1 - from_end // size, 0)


def _count_batch(spec: Spec, batch: Batch, position: int) -> dict[int, int]:
    return {position: int(np.count_nonzero(_in_use(spec, batch)))} if batch.size else {}


def _count_rows(data: Dataset) -> dict[int, int]:
    return data.scan(partial(_count_batch, data.spec), or_)


@dataclass
class Grouped(Dealer):
    groups: str | np.ndarray  # a column, or the label of each row
    part_of: dict[str, int]

    @property
    def extra(self) -> Sequence[Field]:
        return [(self.groups, "label")] if isinstance(self.groups, str) else ()

    def _groups(self, batch: Batch, position: int) -> tuple[list[str], np.ndarray]:
        """The names of the groups, and each row's place among them. Rows with no group form one."""
        if isinstance(self.groups, str):
            column = batch.columns[self.groups, "label"]
            assert isinstance(column, Labels)
            return ["", *map(spelling, column.levels)], column.codes.astype(np.int64) + 1
        if len(own := self.groups[position : position + batch.size]) < batch.size:
            raise DataError(f"groups has {len(self.groups):,} labels, but the data have more rows.")
        names, codes = np.unique(own, return_inverse=True)
        return names.tolist(), codes

    def sizes(self, batch: Batch, position: int) -> Counter[str | None]:
        """The rows in use in each group, and under None all the rows."""
        names, codes = self._groups(batch, position)
        sizes: Counter[str | None] = Counter({None: batch.size})
        for name, size in zip(names, np.bincount(codes[_in_use(self.spec, batch)]).tolist(), strict=False):
            sizes[name] += size
        return +sizes

    def labels(self, batch: Batch, position: int) -> np.ndarray:
        names, codes = self._groups(batch, position)
        return np.array([self.part_of.get(name, 0) for name in names], np.int64)[codes]


def _grouped(data: Dataset, cv: CrossValidation) -> Grouped:
    """The largest groups are placed first, each in the fold with the fewest rows. Ties fall by the seed."""
    if isinstance(data.source, RemoteSource) and not isinstance(cv.groups, str):
        raise OptionError("On a cluster, groups must be the name of a column. Add the labels to the data.")
    groups = data.source.resolve(cv.groups) if isinstance(cv.groups, str) else np.array(cv.groups)
    dealer = Grouped(data.spec, cv.folds, groups, {})
    sizes = data.scan(dealer.sizes, add, dealer.extra)
    if (rows := sizes.pop(None, 0)) != len(groups) and not isinstance(groups, str):
        raise DataError(f"groups has {len(groups):,} labels, but the data have {rows:,} rows.")
    if len(sizes) == 1:
        raise DataError("All the rows are in one group, so none can be held out. Use other groups, or none.")
    names, dealer.parts = sorted(map(str, sizes)), min(cv.folds, max(len(sizes), 1))
    np.random.default_rng(cv.seed).shuffle(names)
    loads = [(0, part) for part in range(dealer.parts)]
    for name in sorted(names, key=lambda name: -sizes[name]):
        load, dealer.part_of[name] = loads[0]
        heapq.heapreplace(loads, (load + sizes[name], loads[0][1]))
    return dealer


def dealer_for(data: Dataset, cv: CrossValidation) -> Dealer:
    """Grouped and ordered folds, and any on a cluster, take a pass of their own to count the rows."""
    if cv.ordered:
        data.require_second_pass("Cross-validation in time order")
        return Ordered(data.spec, cv.folds + 1, _count_rows(data))
    if cv.groups is not None:
        data.require_second_pass("Cross-validation by groups")
        return _grouped(data, cv)
    if isinstance(data.source, RemoteSource):
        counts = _count_rows(data)
        firsts = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
        return Shuffled(data.spec, cv.folds, cv.seed, skips=True, firsts=firsts)
    return Shuffled(data.spec, cv.folds, cv.seed)
