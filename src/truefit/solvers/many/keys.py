"""Group keys: finding the distinct ones, in order, and the rows of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.core.kernels.compiled import kernel
from truefit.formula.batch import Batch, Labels, Level
from truefit.formula.levels import spelling


class Grouping(NamedTuple):
    keys: tuple[Labels, ...]  # each key column, with a row for each group, in sorted order
    codes: np.ndarray  # [row]: its group; -1 if part of its key is missing

    @property
    def size(self) -> int:
        return len(self.keys[0].codes)

    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """`rows` and `bounds`: group g has rows[bounds[g] : bounds[g + 1]], in their own order."""
        return _counting_sort(self.codes, self.size)


@kernel
def _counting_sort(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    bounds = np.zeros(count + 2, np.int64)
    for code in codes:
        bounds[code + 2] += code >= 0
    for g in range(count):
        bounds[g + 2] += bounds[g + 1]
    rows = np.empty(bounds[-1], np.int64)
    for row in range(len(codes)):
        if codes[row] >= 0:
            rows[bounds[codes[row] + 1]] = row
            bounds[codes[row] + 1] += 1
    return rows, bounds[:-1]


def key_columns(batch: Batch, by: Sequence[str]) -> list[Labels]:
    return [column for name in by if isinstance(column := batch.columns[name, "label"], Labels)]


def key_tuples(keys: Sequence[Labels]) -> list[tuple[Level, ...]]:
    return list(zip(*([key.levels[code] for code in key.codes.tolist()] for key in keys), strict=True))


def chained(columns: Sequence[Labels]) -> Labels:
    """One column after another, with the levels of them all."""
    places: dict[str, int] = {}
    levels: list[Level] = []
    codes = []
    for column in columns:
        for level in column.levels:
            if places.setdefault(spelling(level), len(levels)) == len(levels):
                levels.append(level)
        codes.append(np.array([*(places[spelling(level)] for level in column.levels), -1])[column.codes])
    return Labels(np.concatenate(codes), tuple(levels), all(column.declared for column in columns))


def _ranks(column: Labels) -> np.ndarray:
    """Each row's place among the sorted levels, or the declared ones; -1 if it is missing."""
    levels, order = column.levels, list(range(len(column.levels)))
    if not column.declared:
        order.sort(key=lambda at: (isinstance(levels[at], str), levels[at]))
    return np.append(np.argsort(order), -1)[column.codes]


def _renumbered(codes: np.ndarray, span: int) -> tuple[np.ndarray, int]:
    """Codes below `span`, closed up so that each is in use, and their number. -1 stays."""
    if span > 4 * len(codes):
        distinct, places = np.unique(np.append(codes, -1), return_inverse=True)
        return places[:-1] - 1, len(distinct) - 1
    seen = np.zeros(span + 1, bool)
    seen[codes] = True
    if seen[:-1].all():
        return codes, span
    return np.append(np.cumsum(seen[:-1]) - 1, -1)[codes], int(np.count_nonzero(seen[:-1]))


def group_by(columns: Sequence[Labels]) -> Grouping:
    codes, count = _renumbered(_ranks(columns[0]), len(columns[0].levels))
    for column in columns[1:]:
        ranks, span = _ranks(column), len(column.levels)
        paired = np.where((codes < 0) | (ranks < 0), -1, codes * span + ranks)
        codes, count = _renumbered(paired, count * span)
    members = np.empty(count + 1, np.int64)
    members[codes] = np.arange(len(codes))
    keys = tuple(Labels(column.codes[members[:-1]], column.levels, column.declared) for column in columns)
    return Grouping(keys, codes)
