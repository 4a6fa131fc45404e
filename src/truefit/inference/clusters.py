"""The clustered meat, Σ uuᵀ over the sum u of each cluster's scores. A cluster may span batches."""

from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from truefit.core.kernels.compiled import kernel
from truefit.engine.dataset import Dataset
from truefit.errors import DataError
from truefit.formula.batch import Batch, Field, Labels
from truefit.formula.levels import spelling
from truefit.inference.estimate import Estimate
from truefit.inference.whitened import Whitened, map_pieces


class _Sums(NamedTuple):
    keys: np.ndarray  # [cluster]: distinct labels, or the bits of distinct numbers
    sums: np.ndarray  # [cluster, (the scores, the rows used)]


def cluster_meat(estimate: Estimate, dataset: Dataset, column: str) -> tuple[np.ndarray, int]:
    """The meat, and the number of clusters that have a row used."""

    def scan(field: Field) -> list[_Sums]:
        return dataset.scan(partial(_batch_sums, estimate, field), _join, [field])

    parts = None
    if (kind := dataset.source.kind(column)) != "label":
        # Numbers are matched far faster than labels, but a column may turn out to need the latter.
        with suppress(DataError):
            parts = scan((column, kind))
    sums = _pool(parts or scan((column, "label"))).sums
    if (count := int(np.count_nonzero(sums[:, -1]))) < 2:
        raise DataError(
            f"All rows used are in one cluster of {column!r}, and clustered errors need at least two. "
            'Cluster by a finer column, or use vcov="HC3".'
        )
    return (sums.T @ sums)[:-1, :-1].copy(), count


def _batch_sums(estimate: Estimate, field: Field, batch: Batch, _position: int) -> list[_Sums]:
    codes, keys = _clusters(batch.columns[field])
    rows = Whitened(estimate, batch)

    def piece(span: tuple[int, int]) -> np.ndarray:
        sums = np.zeros((len(keys), rows.rank + 1))
        for start in range(*span, rows.length):
            run = rows.run(start, min(start + rows.length, span[1]))
            if (members := codes[run.rows]).min(initial=0) < 0:
                row = np.arange(batch.size)[run.rows][members.argmin()]
                raise DataError(
                    f"The cluster column {field[0]!r} is empty in {batch.locate(row)}, which the fit uses. "
                    "Fill it in, or remove the row."
                )
            _add_scores(sums, members, run.q, run.e)
        return sums

    return [_Sums(keys, reduce(np.ndarray.__iadd__, map_pieces(piece, batch.size, rows.length, len(keys))))]


def _clusters(values: np.ndarray | Labels) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index among the keys (-1 if it has no cluster), and the keys."""
    if isinstance(values, Labels):
        return values.codes.astype(np.int64), np.array(values.levels, object)
    numbers = np.add(values, 0.0, dtype=np.float64)  # -0 becomes 0
    if max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0)) >= 2**53:
        raise DataError("Identifiers this long lose digits as numbers.")
    codes, keys = _number(numbers.view(np.int64))
    codes[np.isnan(numbers)] = -1
    return codes, keys


def _join(a: list[_Sums], b: list[_Sums]) -> list[_Sums]:
    """Pool the parts only when they have doubled, so that the time stays linear."""
    parts = a + b
    return [_pool(parts)] if sum(len(part.keys) for part in parts) > 2 * len(parts[0].keys) else parts


def _pool(parts: list[_Sums]) -> _Sums:
    if len(parts) == 1:
        return parts[0]
    keys = np.concatenate([part.keys for part in parts])
    if keys.dtype == object:
        index: dict[str, int] = {}
        codes = np.array([index.setdefault(spelling(key), len(index)) for key in keys], np.int64)
        keys = np.array(list(index), object)
    else:
        codes, keys = _number(keys)
    sums, start = np.zeros((len(keys), parts[0].sums.shape[1])), 0
    for part in parts:
        np.add.at(sums, codes[start : start + len(part.keys)], part.sums)
        start += len(part.keys)
    return _Sums(keys, sums)


@kernel
def _add_scores(sums: np.ndarray, members: np.ndarray, q: np.ndarray, e: np.ndarray) -> None:
    for i in range(len(e)):
        cluster, residual = members[i], e[i]
        for j in range(len(q)):
            sums[cluster, j] += q[j, i] * residual
        sums[cluster, len(q)] += 1


@kernel
def _number(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's index among the distinct ones, and those, from a hash table with linear probing."""
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    table, mask = np.zeros(1 << bits, np.int32), (1 << bits) - 1
    codes, distinct, count = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), 0
    for i in range(len(keys)):
        key = keys[i]
        slot = ((key ^ (key >> 32)) * 0x61C8864680B583EB >> (64 - bits)) & mask
        while table[slot] and distinct[table[slot] - 1] != key:
            slot = (slot + 1) & mask
        if table[slot] == 0:
            distinct[count] = key
            count += 1
            table[slot] = count
        codes[i] = table[slot] - 1
    return codes, distinct[:count].copy()
